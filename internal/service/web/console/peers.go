package console

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

// maxPeerCount bounds the memory of a host page to about 250 MB.
const maxPeerCount = 1_000_000

var errTooManyPeers = fmt.Errorf("the host has more than %d peers", maxPeerCount)

// contact is another address, in one role.
type contact struct {
	address  flow.Addr
	IsClient bool
}

// peerKey is a contact on one server port.
type peerKey struct {
	contact
	port     uint16
	protocol flow.Proto
}

// peer is a host's traffic with one peerKey.
type peer struct {
	peerKey
	aggregate.Totals
	// SentBytes and ReceivedBytes are from the host's point of view.
	SentBytes, ReceivedBytes uint64
	// IsFirstContact is set if the history has no earlier flow with the contact, on any port.
	IsFirstContact bool
	Endpoint       endpoint

	// These identify the peer as its flows recorded it.
	host   flow.Host
	asset  flow.AssetID
	domain flow.DomainKey
}

// Service returns the protocol and the server port.
func (p *peer) Service() string { return formatFlowService(p.protocol, p.port) }

type peerTable map[peerKey]*peer

// addFlow counts record, which has address at one end.
func (peers peerTable) addFlow(record *flow.Flow, address flow.Addr) error {
	isClient := record.Src != address
	key := peerKey{contact{record.Dst, isClient}, record.DstPort, record.Proto}
	if isClient {
		key.address = record.Src
	}
	row := peers[key]
	if row == nil {
		if len(peers) == maxPeerCount {
			return errTooManyPeers
		}
		row = &peer{peerKey: key}
		peers[key] = row
	}
	row.Merge(aggregate.NewTotals(record))
	if isClient {
		row.host = record.Client()
		row.asset = record.SrcAsset
		row.SentBytes += record.DstBytes
		row.ReceivedBytes += record.SrcBytes
		return nil
	}
	row.host = record.Server()
	row.asset = record.DstAsset
	row.domain = cmp.Or(row.domain, record.Domain)
	row.SentBytes += record.SrcBytes
	row.ReceivedBytes += record.DstBytes
	return nil
}

// loadPeers fills the charts and the peers of address from the flow history.
func (p *hostPage) loadPeers(ctx context.Context, address flow.Addr) (err error) {
	p.Where, err = filter.Parse(p.Expression, p.Until)
	if err != nil {
		return err
	}
	p.Charts = newTrafficCharts(p.search)
	peers := make(peerTable)
	names := new(flow.Names)
	missingSensors, err := p.service.VisitFlows(ctx, p.selectFlows(), names, func(batch *flow.Batch) error {
		for i := range batch.Flows {
			p.Charts.addTotals(aggregate.NewTotals(&batch.Flows[i]))
			if err := peers.addFlow(&batch.Flows[i], address); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	p.addMissingSensors(missingSensors)
	if err := p.markFirstContacts(ctx, peers, address); err != nil {
		return err
	}
	p.Peers, p.Pages = selectPage(p.search, p.selectPeers(peers))
	for _, row := range p.Peers {
		row.Endpoint = p.describeEndpoint(row.host, names.Assets.Get(row.asset))
		row.Endpoint.Name = cmp.Or(names.Domains.Get(row.domain).Name, row.Endpoint.Name)
	}
	return nil
}

func (p *hostPage) markFirstContacts(ctx context.Context, peers peerTable, address flow.Addr) error {
	pairs, err := p.groupFlows(ctx, p.Expression, time.Time{}, p.Since, "src", "dst")
	if err != nil {
		return err
	}
	isKnown := make(map[contact]bool)
	for _, pair := range pairs {
		client, _ := pair.Keys[0].(flow.Addr)
		server, _ := pair.Keys[1].(flow.Addr)
		if client == address {
			isKnown[contact{server, false}] = true
		} else {
			isKnown[contact{client, true}] = true
		}
	}
	for key, row := range peers {
		row.IsFirstContact = p.HasEarlierFlows() && !isKnown[key.contact]
	}
	return nil
}

// selectPeers returns the peers that the show parameter selects, in the order of the sort parameter.
func (p *hostPage) selectPeers(peers peerTable) []*peer {
	rows := slices.DeleteFunc(slices.Collect(maps.Values(peers)), func(row *peer) bool {
		return p.Show == "servers" && row.IsClient || p.Show == "clients" && !row.IsClient || p.Show == "new" && !row.IsFirstContact
	})
	slices.SortFunc(rows, func(a, b *peer) int {
		return cmp.Or(p.Order.Compare(&a.Totals, &b.Totals), bytes.Compare(a.address[:], b.address[:]),
			cmp.Compare(a.port, b.port), cmp.Compare(a.protocol, b.protocol), compareTrueFirst(a.IsClient, b.IsClient))
	})
	return rows
}
