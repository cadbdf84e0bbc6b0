package incident

import (
	"cmp"
	"slices"
	"time"
)

// Join merges two consecutive parts of one incident, and keeps the description of later. The
// host and port counts of the result are lower bounds.
func Join(earlier, later Incident) Incident {
	in := later
	in.Severity = max(earlier.Severity, later.Severity)
	if earlier.Score > later.Score {
		in.Score = earlier.Score
		in.Contributions = earlier.Contributions
	}
	in.Flows = earlier.Flows + later.Flows
	in.FirstSeen = slices.MinFunc([]time.Time{earlier.FirstSeen, later.FirstSeen}, time.Time.Compare)
	in.LastSeen = slices.MaxFunc([]time.Time{earlier.LastSeen, later.LastSeen}, time.Time.Compare)
	if earlier.Bytes != nil && later.Bytes != nil {
		in.Bytes = new(*earlier.Bytes + *later.Bytes)
	}
	in.Sources, in.SourceCount = mergeLists(later.Sources, earlier.Sources, max(earlier.SourceCount, later.SourceCount))
	in.Targets, in.TargetCount = mergeLists(later.Targets, earlier.Targets, max(earlier.TargetCount, later.TargetCount))
	in.Ports, in.PortCount = mergeLists(later.Ports, earlier.Ports, max(earlier.PortCount, later.PortCount))
	in.Domains, in.DomainCount = mergeLists(later.Domains, earlier.Domains, max(earlier.DomainCount, later.DomainCount))

	in.Links = slices.Clone(later.Links)
	for _, l := range earlier.Links {
		if i := slices.IndexFunc(in.Links, func(m Link) bool { return m.Source == l.Source && m.Target == l.Target }); i >= 0 {
			in.Links[i].Flows += l.Flows
			in.Links[i].Bytes += l.Bytes
		} else {
			in.Links = append(in.Links, l)
		}
	}
	slices.SortStableFunc(in.Links, func(a, b Link) int { return cmp.Compare(b.Flows, a.Flows) })
	in.Links = in.Links[:min(len(in.Links), maxListLength)]

	if periods := slices.Concat(earlier.Timeline, later.Timeline); len(periods) > 0 {
		timeline := NewTimeline(maxTimelinePeriods, max(periods[0].Length, periods[len(periods)-1].Length))
		for _, p := range periods {
			timeline.Add(p.Start.UnixNano(), p.Flows)
		}
		in.Timeline = timeline.Periods()
	}
	return in
}

// mergeLists returns the truncated union of first and second, and the larger of count and the
// union's size.
func mergeLists[T comparable](first, second []T, count int) ([]T, int) {
	all := slices.Clone(first)
	for _, value := range second {
		if !slices.Contains(all, value) {
			all = append(all, value)
		}
	}
	return all[:min(len(all), maxListLength)], max(count, len(all))
}
