package orient

import "github.com/flowsieve/flowsieve/internal/flow"

// maxEvidenceEntries bounds each map of the evidence to about 30 MB. Beyond it, new endpoints are
// oriented by their ports alone.
const maxEvidenceEntries = 1 << 18

// evidence holds what the flows of each window show about their endpoints. It records only what
// can resolve an ambiguous flow, which is little in typical traffic.
type evidence struct {
	roles map[endpointKey]endpointRoles
	// probes holds the host pairs with unanswered UDP.
	probes map[probeKey]bool
}

type endpointKey struct {
	window flow.Window
	host   flow.Host
	port   uint16
	proto  flow.Proto
}

type endpointRoles struct {
	// isServer and isClient are set by flows whose client is known.
	isServer, isClient bool
	// hasManyPeers is set if ambiguous flows connect the endpoint to an address other than firstPeer.
	hasPeer, hasManyPeers bool
	firstPeer             flow.Addr
}

// score increases with the likelihood that the endpoint is a server.
func (r endpointRoles) score() int {
	switch {
	case r.isServer:
		return 2
	case r.isClient:
		return -1
	case r.hasManyPeers:
		return 1
	}
	return 0
}

type probeKey struct {
	window         flow.Window
	client, server flow.Addr
}

// isAmbiguous reports whether other flows may change the direction or the outcome of f.
func isAmbiguous(f *flow.Flow) bool { return hasAmbiguousPorts(f) || isUntypedICMP(f) }

func hasAmbiguousPorts(f *flow.Flow) bool {
	if !f.HasTraits(flow.InferredClient|flow.HasPorts) || !f.Proto.HasPorts() || f.Outcome != flow.Answered {
		return false
	}
	return f.SrcPort == f.DstPort || !RankPort(f.SrcPort).IsService() && !RankPort(f.DstPort).IsService()
}

// isUntypedICMP reports whether f may be an ICMP error in a cloud's log, which omits the type.
func isUntypedICMP(f *flow.Flow) bool {
	return f.Proto.IsICMP() && f.Outcome == flow.Unanswered && f.HasTraits(flow.Stitched)
}

func (e *evidence) add(f *flow.Flow) {
	const synAck = flow.SYN | flow.ACK
	if f.Proto == flow.UDP && f.Outcome == flow.Unanswered && f.HasTraits(flow.Stitched) && len(e.probes) < maxEvidenceEntries {
		e.probes[probeKey{f.Window(), f.Src, f.Dst}] = true
	}
	switch {
	case !f.Proto.HasPorts():
	case f.HasTraits(flow.InferredClient):
		// With different ports, a host with many peers may be a scanner with a fixed source port.
		if f.SrcPort == f.DstPort {
			e.updateRoles(newClientKey(f), func(roles *endpointRoles) { roles.addPeer(f.Dst) })
			e.updateRoles(newServerKey(f), func(roles *endpointRoles) { roles.addPeer(f.Src) })
		}
	case f.SrcPort == f.DstPort:
		e.updateRoles(newClientKey(f), func(roles *endpointRoles) { roles.isClient = true })
	case f.DstFlags&synAck == synAck && !RankPort(f.DstPort).IsService():
		e.updateRoles(newServerKey(f), func(roles *endpointRoles) { roles.isServer = true })
	}
}

func (r *endpointRoles) addPeer(peer flow.Addr) {
	if !r.hasPeer {
		r.hasPeer = true
		r.firstPeer = peer
	}
	r.hasManyPeers = r.hasManyPeers || peer != r.firstPeer
}

func (e *evidence) updateRoles(key endpointKey, update func(*endpointRoles)) {
	roles, isKnown := e.roles[key]
	if isKnown || len(e.roles) < maxEvidenceEntries {
		update(&roles)
		e.roles[key] = roles
	}
}

func newClientKey(f *flow.Flow) endpointKey {
	return endpointKey{f.Window(), f.Client(), f.SrcPort, f.Proto}
}

func newServerKey(f *flow.Flow) endpointKey {
	return endpointKey{f.Window(), f.Server(), f.DstPort, f.Proto}
}

// isPublicPeering reports whether f connects equal ports of a private and a public host.
func isPublicPeering(f *flow.Flow) bool {
	return f.SrcPort == f.DstPort && f.Src.IsPublic() != f.Dst.IsPublic()
}

// resolve corrects an ambiguous flow.
func (e *evidence) resolve(f *flow.Flow) {
	if f.Proto.IsICMP() {
		if e.probes[probeKey{f.Window(), f.Dst, f.Src}] { // a "port unreachable" reply
			f.Traits |= flow.Continued
			f.Outcome = flow.Unknown
		}
		return
	}
	if isPublicPeering(f) {
		// A private host with many public peers, such as time servers, is their client.
		if f.Src.IsPublic() {
			f.Reverse()
		}
		return
	}
	if e.roles[newClientKey(f)].score() > e.roles[newServerKey(f)].score() {
		f.Reverse()
	}
}

// appliesTo reports whether e holds anything that resolve reads for f, before or after that call.
func (e *evidence) appliesTo(f *flow.Flow) bool {
	if f.Proto.IsICMP() {
		return e.probes[probeKey{f.Window(), f.Dst, f.Src}]
	}
	return hasAmbiguousPorts(f) && !isPublicPeering(f) && (e.roles[newClientKey(f)].score() != 0 || e.roles[newServerKey(f)].score() != 0)
}
