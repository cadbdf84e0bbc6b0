package detect

import (
	"cmp"
	"fmt"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/behavior"
	"github.com/flowsieve/flowsieve/internal/detect/relation"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	// An entry begins at most this many seconds before the host's first finding.
	entryLookbackSeconds = 2 * 60 * 60
	// The sessions of a host that administers minRoutinePeerCount others, such as a deployment
	// server, are routine. One is an entry only if the finding follows within this many seconds.
	routineLookbackSeconds = 10 * 60
	minRoutinePeerCount    = 5
	// maxEntryHostCount bounds the sources of one finding that are searched for an entry.
	maxEntryHostCount = 4
	// minEntryNovelty and minEntryHistoryHours exclude the relationships that may predate the input.
	minEntryNovelty      = 0.1
	minEntryHistoryHours = 0.7
	// A host that relays for this many clients is shared: its traffic has several authors.
	minSharedClientCount = 5
	// relayRoles are the services through which a client makes a host open connections.
	relayRoles = behavior.Interactive | behavior.RemoteAccess | behavior.Proxy | behavior.Mail
	dnsPort    = 53
)

// addHostContext sets the entry and the shared hosts of each serious detection.
func (e *Engine) addHostContext(detections []detection, index *relation.Index) {
	for i := range detections {
		foundDetection := &detections[i]
		if !foundDetection.isSerious() || len(foundDetection.InternalSources) == 0 {
			continue
		}
		for _, host := range foundDetection.InternalSources {
			if isSharedHost(index, host) {
				foundDetection.sharedHosts = append(foundDetection.sharedHosts, host)
			}
		}
		var entry *relation.Relationship
		for _, host := range foundDetection.InternalSources[:min(len(foundDetection.InternalSources), maxEntryHostCount)] {
			candidate := findEntry(index, host, foundDetection.Span.FirstStart)
			if entry == nil || candidate != nil && candidate.FirstStart > entry.FirstStart {
				entry = candidate
			}
		}
		if entry != nil {
			foundDetection.entry = e.describeSession(entry)
		}
	}
}

// isSharedHost reports whether host is a bastion, VPN server, proxy, mail relay or resolver with several users.
func isSharedHost(index *relation.Index, host flow.Host) bool {
	clients := make(map[flow.Host]bool)
	for _, r := range index.ListByServer(behavior.NewEndpoint(host)) {
		if r.Established && (behavior.HasRole(r.Service, relayRoles) || r.Service.Port == dnsPort) {
			clients[r.Client.Host] = true
		}
		if len(clients) == minSharedClientCount {
			return true
		}
	}
	return false
}

// findEntry returns the relationship that most likely gave an intruder control of host
// before the Unix time start, or nil. It prefers a new inbound session, from outside or on
// an administration port, to a new outbound one that resembles a reverse shell.
func findEntry(index *relation.Index, host flow.Host, start int64) *relation.Relationship {
	findLatest := func(candidates []*relation.Relationship, isSuspect func(*relation.Relationship) bool) (latestRelationship *relation.Relationship) {
		for _, r := range candidates {
			isRecent := start-entryLookbackSeconds <= r.FirstStart && r.FirstStart <= start
			if isRecent && r.Established && isSuspect(r) && (latestRelationship == nil || r.FirstStart > latestRelationship.FirstStart) {
				latestRelationship = r
			}
		}
		return latestRelationship
	}
	endpoint := behavior.NewEndpoint(host)
	inbound := findLatest(index.ListByServer(endpoint), func(r *relation.Relationship) bool {
		// Such a login counts even if the client has administered other hosts of the workload.
		if isAdministration(r) && start-r.FirstStart <= routineLookbackSeconds && r.Onset.NetworkHours >= minEntryHistoryHours {
			return true
		}
		isSuspect := !r.Client.Internal || isAdministration(r) && !administersManyHosts(index, &r.Client)
		return isSuspect && r.Onset.Novelty() >= minEntryNovelty
	})
	outbound := findLatest(index.ListByClient(endpoint), func(r *relation.Relationship) bool {
		isUnusualService := r.Service.Proto == flow.TCP && !behavior.HasRole(r.Service, behavior.Common|behavior.Web|behavior.Proxy)
		return r.FirstStart < start && !r.Onset.Known && isUnusualService && !index.IsLocal(r) && len(index.ListBySite(r)) == 1
	})
	return cmp.Or(inbound, outbound)
}

func isAdministration(r *relation.Relationship) bool {
	return r.Established && behavior.HasRole(r.Service, behavior.Admin)
}

func administersManyHosts(index *relation.Index, client *behavior.Endpoint) bool {
	return len(behavior.Filter(index.ListByClient(client), isAdministration)) >= minRoutinePeerCount
}

func (e *Engine) describeSession(r *relation.Relationship) *finding.Session {
	service := fmt.Sprintf("port %d/%s", r.Service.Port, r.Service.Proto)
	name := behavior.LookupProtocolName(r.Service.Port)
	if name != "" {
		service = name
	}
	return &finding.Session{
		Source:   r.Client.Host.Addr.String(),
		Target:   r.Server.Host.Addr.String(),
		Protocol: r.Service.Proto.String(),
		Port:     r.Service.Port,
		Start:    time.Unix(r.FirstStart, 0).UTC(),
		Summary:  fmt.Sprintf("%s first connected to %s over %s", e.formatEndpoint(r.Client), e.formatEndpoint(r.Server), service),
	}
}
