package analysis

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/summary"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// maxListedPeers is the number of peers listed for each role.
	maxListedPeers = 20
	// maxTrackedPeers bounds the distinct peers counted for each role. Further peers are ignored.
	maxTrackedPeers = 1 << 17
)

// Host is the activity of one address in the lookback window.
type Host struct {
	incident.Host
	Internal  bool      `json:"inside"`
	FirstSeen time.Time `json:"first_seen,omitzero"`
	LastSeen  time.Time `json:"last_seen,omitzero"`
	// Hours are the hours in which it had flows, in order. Flagged is not set.
	Hours []store.Traffic `json:"hours"`
	// Servers are the top peers that it connected to, and Clients the top peers
	// that connected to it. ServerCount and ClientCount count distinct addresses.
	Servers     []Peer `json:"servers"`
	Clients     []Peer `json:"clients"`
	ServerCount int    `json:"server_count"`
	ClientCount int    `json:"client_count"`
}

// Peer is a host's traffic with one other address on one server port.
type Peer struct {
	Address  string `json:"address"`
	Port     uint16 `json:"port"`
	Protocol string `json:"protocol"`
	Flows    int64  `json:"flows"`
	// Sent and Received are bytes, from the host's point of view.
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
}

// DescribeHost returns the activity of address in all scopes. It returns
// [store.ErrNotFound] if the address has neither recent flows nor incidents.
func (a *Analyzer) DescribeHost(ctx context.Context, address netip.Addr) (*Host, error) {
	hours, err := a.store.ListHours(ctx)
	if err != nil {
		return nil, err
	}
	addr := flow.AddrFrom(address)
	snapshot := a.Snapshot()
	lookback := SelectLookback(hours, snapshot.FirstWindow, snapshot.Period)
	host := &Host{Internal: a.Home().Contains(addr), Hours: []store.Traffic{}}
	servers := make(peerTable)
	clients := make(peerTable)
	scopedHost := flow.Host{Addr: addr}
	var assetKey summary.AssetKey
	for _, window := range lookback.listDigestedWindows() {
		windowSummary, err := a.archive.Summary(ctx, window)
		if err != nil {
			return nil, err
		}
		edges := windowSummary.Edges()
		for i := range edges {
			edge := &edges[i]
			switch addr {
			case edge.Client.Addr:
				scopedHost = edge.Client
				assetKey = max(assetKey, edge.ClientAsset)
				servers.addEdge(edge.Server.Addr, edge, edge.ClientBytes, edge.ServerBytes)
				host.addEdge(window, edge)
			case edge.Server.Addr:
				scopedHost = edge.Server
				assetKey = max(assetKey, edge.ServerAsset)
				clients.addEdge(edge.Client.Addr, edge, edge.ServerBytes, edge.ClientBytes)
				host.addEdge(window, edge)
			}
		}
	}
	if len(host.Hours) == 0 {
		query := store.Query{Host: netip.PrefixFrom(addr.IP(), addr.IP().BitLen()), Limit: 1}
		page, err := a.store.QueryIncidents(ctx, query)
		if err != nil {
			return nil, err
		}
		if page.Total == 0 {
			return nil, store.ErrNotFound
		}
	}
	entry := a.options.Inventory.Describe(scopedHost, a.findAsset(assetKey))
	host.Host = incident.Host{Address: addr.String(), Name: entry.Name, Asset: entry.Asset}
	host.Servers, host.ServerCount = servers.selectTopPeers()
	host.Clients, host.ClientCount = clients.selectTopPeers()
	return host, nil
}

// findAsset returns the interned asset with the given key, or the zero asset.
func (a *Analyzer) findAsset(key summary.AssetKey) flow.Asset {
	keys, _ := summary.BuildAssetKeys(a.options.Names)
	index := slices.Index(keys, key)
	if key == 0 || index < 0 {
		return flow.Asset{}
	}
	return a.options.Names.Assets.Get(flow.AssetID(index))
}

// addEdge adds an edge to the totals. Windows must be added in order.
func (h *Host) addEdge(window flow.Window, edge *summary.Edge) {
	start := windowStart(window)
	if len(h.Hours) == 0 || h.Hours[len(h.Hours)-1].Start != start {
		h.Hours = append(h.Hours, store.Traffic{Start: start})
	}
	hour := &h.Hours[len(h.Hours)-1]
	hour.Flows += int64(edge.ConnectionCount)
	hour.Bytes = int64(min(uint64(hour.Bytes)+edge.ClientBytes+edge.ServerBytes, math.MaxInt64))
	firstSeen := start.Add(time.Duration(edge.FirstStart) * time.Second)
	if h.FirstSeen.IsZero() || firstSeen.Before(h.FirstSeen) {
		h.FirstSeen = firstSeen
	}
	lastSeen := start.Add(time.Duration(edge.LastEnd) * time.Second)
	if lastSeen.After(h.LastSeen) {
		h.LastSeen = lastSeen
	}
}

type peerTable map[peerKey]*Peer

type peerKey struct {
	addr flow.Addr
	summary.Service
}

func (peers peerTable) addEdge(addr flow.Addr, edge *summary.Edge, sentBytes, receivedBytes uint64) {
	key := peerKey{addr, summary.Service{Port: edge.Port, Proto: edge.Proto}}
	peer := peers[key]
	if peer == nil {
		if len(peers) == maxTrackedPeers {
			return
		}
		peer = &Peer{Address: addr.String(), Port: edge.Port, Protocol: edge.Proto.String()}
		peers[key] = peer
	}
	peer.Flows += int64(edge.ConnectionCount)
	peer.Sent += sentBytes
	peer.Received += receivedBytes
}

// selectTopPeers returns at most maxListedPeers peers, three quarters by flow
// count and the rest by bytes, and the number of distinct addresses.
func (peers peerTable) selectTopPeers() (top []Peer, addressCount int) {
	addresses := make(map[flow.Addr]bool)
	for key := range peers {
		addresses[key.addr] = true
	}
	rankedPeers := slices.SortedFunc(maps.Values(peers), func(a, b *Peer) int {
		return cmp.Or(
			cmp.Compare(b.Flows, a.Flows),
			cmp.Compare(a.Address, b.Address),
			cmp.Compare(a.Port, b.Port),
			cmp.Compare(a.Protocol, b.Protocol),
		)
	})
	if len(rankedPeers) > maxListedPeers {
		slices.SortStableFunc(rankedPeers[maxListedPeers*3/4:], func(a, b *Peer) int {
			return cmp.Compare(b.Sent+b.Received, a.Sent+a.Received)
		})
	}
	top = make([]Peer, min(len(rankedPeers), maxListedPeers))
	for i := range top {
		top[i] = *rankedPeers[i]
	}
	return top, len(addresses)
}
