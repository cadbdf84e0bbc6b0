package finding

// Total names a measurement of all flows of an incident.
type Total uint8

// The totals that a summary or an item of evidence can quote. The zero value is none.
const (
	Duration Total = iota + 1
	FlowCount
	ByteCount
	SourceCount
	TargetCount
	PortCount
)

// Quote is a part of a summary that states a total. A detector only estimates totals, so the part is
// rewritten once the flows are attributed, and the incident has one value for each fact.
type Quote struct {
	Total    Total
	Estimate float64
	// Word is the preposition of a Duration, or the noun of a count. A count of hosts without a noun
	// follows the name of the first host.
	Word string
	// Start and End are the part's byte offsets in the summary.
	Start, End int
}
