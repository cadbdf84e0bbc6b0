package tabular

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Field identifies a flow field that a column can supply.
type Field uint8

// The fields. Packets and Bytes are totals of both directions.
const (
	Start Field = iota
	End
	Duration
	Src
	SrcPort
	Dst
	DstPort
	Proto
	Packets
	Bytes
	SrcPackets
	SrcBytes
	DstPackets
	DstBytes
	// The remaining fields are read only from generic tables and event logs.
	Action
	Flags
	Sampling
	fieldCount
)

// fieldNames are the field names that --columns accepts.
var fieldNames = [fieldCount]string{
	"start", "end", "duration", "src", "sport", "dst", "dport", "proto",
	"packets", "bytes", "src_packets", "src_bytes", "dst_packets", "dst_bytes", "action", "flags", "sampling",
}

func (f Field) String() string { return fieldNames[f] }

// commonNames lists the normalized column names of each field, in order of preference.
var commonNames = [fieldCount][]string{
	Start: strings.Fields(`start starttime timestart stime firstseen flowstart flowstartmilliseconds bidirectionalfirstseenms
		datefirstseen timeflowstartns eventstart timestampstart timestamp ts datetime eventtime time date syslogtime`),
	End: strings.Fields(`end endtime timeend ltime lasttime lastseen flowend flowendmilliseconds bidirectionallastseenms
		timeflowendns eventend timestampend`),
	Duration: strings.Fields(`duration dur durationseconds durations durationsec durationms durationmilliseconds
		flowdurationmilliseconds bidirectionaldurationms durationus durationns elapsedtimesec`),
	Src: strings.Fields(`src srcip srcaddr sourceip sourceaddress sourceipaddress srcaddress srcipaddr saddr sip ipsrc
		ipv4srcaddr ipv6srcaddr sourceipv4address clientip idorigh source`),
	Dst: strings.Fields(`dst dstip destip dstaddr destinationip destinationaddress destinationipaddress dstaddress dstipaddr daddr dip ipdst
		ipv4dstaddr ipv6dstaddr destinationipv4address serverip idresph destination dest`),
	SrcPort:    strings.Fields(`sport srcport sourceport l4srcport srcpt spt sourcetransportport clientport idorigp portsrc`),
	DstPort:    strings.Fields(`dport dstport destport destinationport l4dstport dsport dstpt dpt destinationtransportport serverport idrespp portdst port`),
	Proto:      strings.Fields(`proto protocol protocoltype ipprotocol ipproto protocolidentifier networktransport transport`),
	Packets:    strings.Fields(`packets pkts totpkts totalpackets packetcount numpackets networkpackets bidirectionalpackets packetdeltacount`),
	Bytes:      strings.Fields(`bytes totbytes totalbytes bytecount numbytes networkbytes bidirectionalbytes octets octetdeltacount`),
	SrcPackets: strings.Fields(`srcpackets srcpkts spkts src2dstpackets packetssent pktssent sentpackets sourcepackets sentpkt packetsout`),
	SrcBytes:   strings.Fields(`srcbytes sbytes src2dstbytes bytessent sentbytes sourcebytes sentbyte bytesout`),
	DstPackets: strings.Fields(`dstpackets dstpkts dpkts dst2srcpackets packetsreceived pktsreceived receivedpackets destinationpackets rcvdpkt packetsin`),
	DstBytes:   strings.Fields(`dstbytes dbytes dst2srcbytes bytesreceived receivedbytes destinationbytes rcvdbyte bytesin`),
	Action:     strings.Fields(`action act verdict disposition`),
	Flags:      strings.Fields(`flags tcpflags tcpflag tcpcontrolbits`),
	Sampling:   strings.Fields(`sampling samplingrate samplerate samplinginterval`),
}

// parseDurationUnit returns the unit in the suffix of a duration column's name, or 0.
func parseDurationUnit(name string) time.Duration {
	parts := splitWords(name)
	switch key := NormalizeName(name); {
	case len(parts) == 0:
		return 0
	case strings.HasSuffix(key, "milliseconds"), strings.HasSuffix(key, "durationms"),
		slices.Contains([]string{"ms", "msec", "millis"}, parts[len(parts)-1]):
		return time.Millisecond
	case strings.HasSuffix(key, "microseconds"), slices.Contains([]string{"us", "µs", "usec", "micros"}, parts[len(parts)-1]):
		return time.Microsecond
	case strings.HasSuffix(key, "nanoseconds"), slices.Contains([]string{"ns", "nanos"}, parts[len(parts)-1]):
		return time.Nanosecond
	}
	return 0
}

// ValidateColumns returns an error if a --columns entry specifies an unknown field.
func ValidateColumns(columns map[string]string) error {
	_, err := parseColumnOverrides(columns)
	return err
}

// parseColumnOverrides converts the --columns entries to a map from field to column name.
func parseColumnOverrides(columns map[string]string) (map[Field]string, error) {
	selected := make(map[Field]string, len(columns))
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		column := columns[name]
		if slices.Contains(fieldNames[:], column) && !slices.Contains(fieldNames[:], name) { // also accept COLUMN=FIELD
			name, column = column, name
		}
		field := slices.IndexFunc(commonNames[:], func(keys []string) bool { return slices.Contains(keys, NormalizeName(name)) })
		if field < 0 {
			return nil, fmt.Errorf("--columns takes FIELD=COLUMN, and %q is not a field; expected one of %s", name, strings.Join(fieldNames[:], ", "))
		}
		selected[Field(field)] = column
	}
	return selected, nil
}
