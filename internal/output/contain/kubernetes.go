package contain

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// writeNetworkPolicy allows the local pods everything but the blocks, since a policy cannot deny.
func writeNetworkPolicy(d *Draft, name string, blocks []block) {
	d.Notes = []string{
		"Set NAMESPACE to that of the internal hosts' pods, which the script finds by address and labels.",
		"Policies only allow, and they add up, so the script stops if the namespace has another. " +
			"If none of them selects these pods, set IGNORE_POLICIES=1; otherwise edit that one.",
		"With a network plugin whose ipBlock does not match pods, the blocked ports are closed to all pods if any internal host is blocked.",
	}
	const namespace = `--namespace "${NAMESPACE:?}"`
	spec := object{"podSelector": object{"matchLabels": object{name: "true"}}}
	var policyTypes []string
	for _, isInbound := range []bool{false, true} {
		directedBlocks := slices.DeleteFunc(slices.Clone(blocks), func(b block) bool { return b.isInbound != isInbound })
		if len(directedBlocks) > 0 {
			policyType := selectValue(isInbound, "Ingress", "Egress")
			policyTypes = append(policyTypes, policyType)
			spec[strings.ToLower(policyType)] = listPolicyRules(directedBlocks, selectValue(isInbound, "from", "to"))
		}
	}
	spec["policyTypes"] = policyTypes
	policy := d.addResource(object{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": object{"name": name}, "spec": spec})
	d.addApply("POLICIES=$(kubectl get networkpolicy %s --field-selector 'metadata.name!=%s' --output name)", namespace, name)
	d.addCheck(`[ -z "$POLICIES" ] || [ -n "${IGNORE_POLICIES:-}" ]`, "Nothing was changed: the draft could widen $POLICIES")
	d.addApply("echo %s | kubectl apply %s --filename -", policy, namespace)
	for _, b := range blocks {
		for _, local := range b.localNetworks() {
			if local.IsSingleIP() {
				d.addApply("kubectl label pods %s --field-selector status.podIP=%s %s=true", namespace, local.Addr(), name)
			} else {
				d.Notes = append(d.Notes, "Give the affected pods in "+local.String()+" the label "+name+"=true yourself.")
			}
		}
		d.addBlocked(b)
	}
	d.addUndo("kubectl delete networkpolicy %s %s", namespace, name)
	d.addUndo("kubectl label pods %s --selector %s %s-", namespace, name, name)
}

// listPolicyRules returns rules that allow all traffic but that of blocks, of which each address family has at most one.
func listPolicyRules(blocks []block, peersKey string) []object {
	// Some network plugins match pods only by selector.
	allPods := object{"namespaceSelector": object{}}
	var rules []object
	if !slices.ContainsFunc(blocks, func(b block) bool { return b.hasInternalRemote }) {
		rules = append(rules, object{peersKey: []object{allPods}})
	}
	for _, everywhere := range []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")} {
		index := slices.IndexFunc(blocks, func(b block) bool { return b.anyNetwork() == everywhere })
		if index < 0 {
			rules = append(rules, object{peersKey: []object{{"ipBlock": object{"cidr": everywhere}}}})
			continue
		}
		b := blocks[index]
		if remote := b.remoteNetworks(); remote[0] != everywhere { // an exception must be narrower than its block
			rules = append(rules, object{peersKey: []object{{"ipBlock": object{"cidr": everywhere, "except": remote}}}})
		}
		if ports := listOtherPorts(b.services); ports != nil { // a rule without ports would allow all
			peers := []object{{"ipBlock": object{"cidr": everywhere}}}
			if b.hasInternalRemote && len(blocks) == 1 {
				peers = append(peers, allPods)
			}
			rules = append(rules, object{peersKey: peers, "ports": ports})
		}
	}
	return rules
}

// listOtherPorts returns the port ranges that services, which are sorted, leave open.
func listOtherPorts(services []service) []object {
	if services == nil {
		return nil
	}
	var ranges []object
	for _, proto := range []flow.Proto{flow.TCP, flow.UDP} {
		firstOpen := 1
		addRangeBefore := func(port int) {
			if firstOpen < port {
				ranges = append(ranges, object{"protocol": strings.ToUpper(proto.String()), "port": firstOpen, "endPort": port - 1})
			}
			firstOpen = port + 1
		}
		if slices.Contains(services, service{proto: proto}) {
			continue
		}
		for _, s := range services {
			if s.proto == proto {
				addRangeBefore(int(s.port))
			}
		}
		addRangeBefore(math.MaxUint16 + 1)
	}
	return ranges
}
