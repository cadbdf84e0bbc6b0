package stitch

import "time"

// MaxRecordGap is the maximum time before a flow's start, or after its end, at which another of
// its records can occur.
const MaxRecordGap = time.Duration(tcpIdleTimeout + reportingSkew)
