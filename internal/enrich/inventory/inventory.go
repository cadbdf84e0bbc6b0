// Package inventory maps addresses to host names and workloads. It reads CSV files and the
// output of `aws ec2 describe-network-interfaces` and `kubectl get pods`.
//
// An [Inventory] is safe for concurrent use. A nil Inventory is empty.
package inventory

import (
	"cmp"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/gaissmai/bart"

	"github.com/flowsieve/flowsieve/internal/enrich/asn"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Entry holds the attributes of a host.
type Entry struct {
	Name string
	flow.Asset
}

// FormatLabel returns addr with the entry's most specific name, as in "billing-db (10.0.3.7)",
// or addr alone if the entry has no name.
func (e Entry) FormatLabel(addr flow.Addr) string {
	if name := cmp.Or(e.Name, e.Workload, e.Service, e.Tags, e.Role, e.Instance); name != "" {
		return name + " (" + addr.String() + ")"
	}
	return addr.String()
}

// fillEmptyFields copies the fields that are empty in e from fallback.
func (e *Entry) fillEmptyFields(fallback *Entry) {
	e.Name = cmp.Or(e.Name, fallback.Name)
	e.Account = cmp.Or(e.Account, fallback.Account)
	e.Region = cmp.Or(e.Region, fallback.Region)
	e.VPC = cmp.Or(e.VPC, fallback.VPC)
	e.Subnet = cmp.Or(e.Subnet, fallback.Subnet)
	e.Interface = cmp.Or(e.Interface, fallback.Interface)
	e.Instance = cmp.Or(e.Instance, fallback.Instance)
	e.Workload = cmp.Or(e.Workload, fallback.Workload)
	e.Service = cmp.Or(e.Service, fallback.Service)
	e.Role = cmp.Or(e.Role, fallback.Role)
	e.Tags = cmp.Or(e.Tags, fallback.Tags)
}

// sourceKind is a kind of inventory file, in order of precedence for the same address: a user's
// CSV comes first, and a pod precedes the node interface that holds its address.
type sourceKind uint8

const (
	sourceCSV sourceKind = iota
	sourcePods
	sourceInterfaces
)

// prefixEntry is one file's entry for one address or range.
type prefixEntry struct {
	Entry
	source sourceKind
	// vpc and account are the scopes of the entry's hosts, or 0 if the entry does not specify them.
	vpc, account flow.Scope
}

// Inventory maps addresses and ranges to entries.
type Inventory struct {
	systems    asn.Database
	prefixes   bart.Table[[]prefixEntry]
	entryCount int
	// emptyFiles lists the loaded files that had no entry.
	emptyFiles []string
	// replacement, if set, is used in place of prefixes.
	replacement atomic.Pointer[Inventory]
}

// Warnings returns a message for each file without entries.
func (inv *Inventory) Warnings() (warnings []string) {
	if inv == nil {
		return nil
	}
	for _, path := range inv.emptyFiles {
		warnings = append(warnings, path+": the inventory contains no addresses")
	}
	return warnings
}

// Reload reads paths as [Load] does, and replaces the entries of inv only if that succeeds.
func (inv *Inventory) Reload(paths ...string) error {
	loadedInventory, err := Load(paths...)
	if err == nil {
		inv.replacement.Store(loadedInventory)
	}
	return err
}

func (inv *Inventory) insertEntry(network netip.Prefix, entry Entry, kind sourceKind) {
	newEntry := prefixEntry{entry, kind, flow.ScopeOf("", entry.VPC), flow.ScopeOf(entry.Account, "")}
	inv.entryCount++
	existingEntries, _ := inv.prefixes.Get(network)
	index, _ := slices.BinarySearchFunc(existingEntries, kind+1,
		func(candidate prefixEntry, target sourceKind) int { return cmp.Compare(candidate.source, target) })
	inv.prefixes.Insert(network, slices.Insert(existingEntries, index, newEntry))
}

// Lookup returns the inventory's entry for host. Each field comes from the longest prefix that
// sets it, so a named address inherits its subnet's workload.
//
// An entry with a VPC applies to hosts in that VPC. It also applies to a host with no known VPC,
// unless another VPC lists the same address.
func (inv *Inventory) Lookup(host flow.Host) (Entry, bool) {
	entry := inv.Describe(host, flow.Asset{})
	return entry, entry != Entry{}
}

// Describe merges the result of [Inventory.Lookup] with recordAsset, the attributes from a flow
// record. The fields of recordAsset take precedence, because they date from the time of the
// flow. The exception is a workload listed for the exact address, because a pod's flows carry
// its node's tags.
func (inv *Inventory) Describe(host flow.Host, recordAsset flow.Asset) Entry {
	entry := Entry{Asset: recordAsset}
	if inv == nil {
		return entry
	}
	inv = cmp.Or(inv.replacement.Load(), inv)
	ip := host.Addr.IP()
	if inv.systems != nil && host.Addr.IsPublic() {
		info := inv.systems.Lookup(ip)
		entry.ASN = info.Number
		entry.ASName = info.Organization
		entry.Country = info.Country
	}
	address := netip.PrefixFrom(ip, ip.BitLen())
	scope := resolveHostScope(host, recordAsset)
	ambiguous := inv.isAmbiguous(address, scope)
	addressWorkload := ""
	for network, entries := range inv.prefixes.Supernets(address) {
		for i := range entries {
			candidate := &entries[i]
			if match := scope.matchEntry(candidate); match == noMatch || match == possibleMatch && ambiguous ||
				candidate.isOutdatedBy(recordAsset) {
				continue
			}
			entry.fillEmptyFields(&candidate.Entry)
			if network.IsSingleIP() {
				addressWorkload = cmp.Or(addressWorkload, candidate.Workload)
			}
		}
	}
	entry.Workload = cmp.Or(addressWorkload, entry.Workload)
	return entry
}

// isOutdatedBy reports whether recordAsset shows that the address has moved to another instance.
func (l *prefixEntry) isOutdatedBy(recordAsset flow.Asset) bool {
	return l.Instance != "" && recordAsset.Instance != "" && l.Instance != recordAsset.Instance
}

// isAmbiguous reports whether address may belong to more than one listed network.
func (inv *Inventory) isAmbiguous(address netip.Prefix, scope hostScope) bool {
	var vpc, account flow.Scope
	for _, entries := range inv.prefixes.Supernets(address) {
		for i := range entries {
			candidate := &entries[i]
			if scope.matchEntry(candidate) != possibleMatch {
				continue
			}
			if scopesConflict(vpc, candidate.vpc) || scopesConflict(account, candidate.account) {
				return true
			}
			vpc = cmp.Or(vpc, candidate.vpc)
			account = cmp.Or(account, candidate.account)
		}
	}
	return false
}

// hostScope is the VPC and account of a host. Each is 0 if unknown.
type hostScope struct{ vpc, account flow.Scope }

func resolveHostScope(host flow.Host, recordAsset flow.Asset) hostScope {
	account := flow.ScopeOf(recordAsset.Account, "")
	if host.Scope.IsVPC() {
		return hostScope{vpc: host.Scope, account: account}
	}
	return hostScope{account: cmp.Or(host.Scope, account)}
}

// scopeMatch is the result of comparing an entry's scope with a host's.
type scopeMatch uint8

const (
	noMatch scopeMatch = iota
	possibleMatch
	definiteMatch
)

func (p hostScope) matchEntry(candidate *prefixEntry) scopeMatch {
	switch {
	case candidate.vpc != 0 && candidate.vpc == p.vpc:
		return definiteMatch
	case scopesConflict(candidate.vpc, p.vpc) || scopesConflict(candidate.account, p.account):
		return noMatch
	case candidate.vpc == 0 && (candidate.account == 0 || candidate.account == p.account):
		return definiteMatch
	}
	return possibleMatch
}

// scopesConflict reports whether first and second are both known and unequal.
func scopesConflict(first, second flow.Scope) bool {
	return first != 0 && second != 0 && first != second
}
