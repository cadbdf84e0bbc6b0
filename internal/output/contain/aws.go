package contain

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// maxACLEntries leaves room for other rules within the default quota of 20 for each direction and address family.
const maxACLEntries = 16

// writeNetworkACL denies the remote end for the local end's whole subnet, since an entry has only one network.
func writeNetworkACL(d *Draft, _ string, blocks []block) {
	const acl = `--network-acl-id "${NETWORK_ACL_ID:?}"`
	var commands []string
	for _, b := range blocks {
		permissions := listIPPermissions(b.services)
		remotes := networkSet{networks: slices.Clone(b.remoteNetworks())}
		remotes.merge(max(1, maxACLEntries/len(permissions)))
		for _, remote := range remotes.networks {
			for _, permission := range permissions {
				// An option overrides the same field of --cli-input-json.
				ruleNumber := fmt.Sprintf("--rule-number $((${FIRST_RULE:?} + %d))", len(d.Resources))
				entry := d.addResource(newACLEntry(len(d.Resources)+1, b.blockKey, remote, permission))
				commands = append(commands, fmt.Sprintf("aws ec2 create-network-acl-entry %s %s --cli-input-json %s", acl, ruleNumber, entry))
				d.addUndo("aws ec2 delete-network-acl-entry %s %s %s", acl, ruleNumber, selectValue(b.isInbound, "--ingress", "--egress"))
			}
		}
		everywhere := []netip.Prefix{b.anyNetwork()}
		b.clients = selectValue(b.isInbound, remotes.networks, everywhere)
		b.servers = selectValue(b.isInbound, everywhere, remotes.networks)
		d.addBlocked(b)
		// An ACL is stateless, so an entry for all ports also denies replies.
		allPorts := slices.DeleteFunc(slices.Clone(b.services), func(s service) bool { return s.port != 0 })
		if b.services == nil || len(allPorts) > 0 {
			d.addBlocked(block{clients: b.servers, servers: b.clients, services: allPorts})
		}
	}
	d.Notes = []string{
		"Set NETWORK_ACL_ID to the ACL of the internal hosts' subnet, and FIRST_RULE to a rule number such as 1. From there it needs " +
			textfmt.FormatCount(len(commands), "unused number") + ", below those of the allow rules.",
		"An ACL applies to its whole subnet, and not to traffic within it. The impact counts every subnet.",
	}
	// The undo deletes by number, so it must never follow a partial conflict with other entries.
	d.addApply(`USED=$(aws ec2 describe-network-acls --network-acl-ids "${NETWORK_ACL_ID:?}" --output text \
  --query "NetworkAcls[0].Entries[?RuleNumber >= \%[1]s${FIRST_RULE:?}\%[1]s && RuleNumber < \%[1]s$((FIRST_RULE + %[2]d))\%[1]s].RuleNumber")`,
		"`", len(commands))
	d.addCheck(`[ -z "$USED" ]`, "Rule numbers $USED are in use. Nothing was changed: choose another FIRST_RULE, and do not run the undo.")
	for _, command := range commands {
		d.addApply("%s", command)
	}
}

func newACLEntry(ruleNumber int, key blockKey, remote netip.Prefix, permission ipPermission) object {
	entry := object{"RuleNumber": ruleNumber, "RuleAction": "deny", "Egress": !key.isInbound, "Protocol": permission.protocol}
	entry[selectValue(key.isIPv6, "Ipv6CidrBlock", "CidrBlock")] = remote
	if permission.isICMP {
		entry["IcmpTypeCode"] = object{"Type": -1, "Code": -1}
	} else if permission.hasPorts {
		entry["PortRange"] = object{"From": permission.fromPort, "To": permission.toPort}
	}
	return entry
}

// writeSecurityGroup isolates internal clients, or closes a service to the internet, since a group cannot deny.
func writeSecurityGroup(d *Draft, name string, blocks []block) {
	d.Notes = []string{"A security group cannot deny traffic, so this is wider than the network ACL, and tracked connections continue."}
	var isolatedNetworks []netip.Prefix
	for _, b := range blocks {
		everywhere := []netip.Prefix{b.anyNetwork()}
		if b.isInbound {
			writeRevocation(d, name, b)
			b.clients = everywhere
			d.addBlocked(b)
			d.Where += ` && direction == "inbound"`
			continue
		}
		d.addBlocked(block{clients: b.clients, servers: everywhere})
		d.addBlocked(block{clients: everywhere, servers: b.clients})
		isolatedNetworks = append(isolatedNetworks, b.clients...)
	}
	if isolatedNetworks != nil {
		writeIsolation(d, name, isolatedNetworks)
	}
}

// writeRevocation saves the rules that it revokes, so that the undo opens nothing that was closed.
func writeRevocation(d *Draft, name string, b block) {
	ranges := selectValue(b.isIPv6, "Ipv6Ranges[?CidrIpv6=='::/0']", "IpRanges[?CidrIp=='0.0.0.0/0']")
	rangesKey, _, _ := strings.Cut(ranges, "[")
	file := fmt.Sprintf("%s-%s-${SECURITY_GROUP_ID:?}.json", name, selectValue(b.isIPv6, "ipv6", "ipv4"))
	d.Notes = append(d.Notes, fmt.Sprintf("Set SECURITY_GROUP_ID to the group that opens %s to %s. "+
		"The revoked rules are saved in the working directory, where the undo reads them.", joinValues(b.servers, ", "), b.anyNetwork()))
	query := fmt.Sprintf("SecurityGroups[0].IpPermissions[?%s%s].merge(@, `{\"IpRanges\":[],\"Ipv6Ranges\":[],\"PrefixListIds\":[],"+
		"\"UserIdGroupPairs\":[]}`, {%s: %s})", ranges, formatRuleCondition(b.services), rangesKey, ranges)
	d.addApply(`RULES=$(aws ec2 describe-security-groups --group-ids "${SECURITY_GROUP_ID:?}" --output json \
  --query "%s")`, strings.NewReplacer("`", "\\`", `"`, `\"`).Replace(query))
	d.addCheck(`[ "$RULES" != "[]" ]`, fmt.Sprintf("No rule of $SECURITY_GROUP_ID opens just these services to %s.", b.anyNetwork()))
	d.addApply(`printf '%%s\n' "$RULES" > "%s"`, file)
	request := fmt.Sprintf(`--group-id "${SECURITY_GROUP_ID:?}" --ip-permissions "file://%s"`, file)
	d.addApply("aws ec2 revoke-security-group-ingress %s", request)
	d.addUndo("aws ec2 authorize-security-group-ingress %s", request)
}

// formatRuleCondition returns the JMESPath condition, with a leading operator, for the rules that allow nothing but services.
func formatRuleCondition(services []service) string {
	if services == nil {
		return ""
	}
	var conditions []string
	for _, s := range services {
		protocol := cmp.Or(ec2ProtocolNames[s.proto], fmt.Sprint(uint8(s.proto)))
		condition := fmt.Sprintf("IpProtocol=='%s'", protocol)
		if s.port != 0 {
			condition += fmt.Sprintf(" && FromPort==`%[1]d` && ToPort==`%[1]d`", s.port)
		}
		conditions = append(conditions, condition)
	}
	return " && (" + strings.Join(conditions, " || ") + ")"
}

// ec2ProtocolNames has the protocols that EC2 does not describe by number.
var ec2ProtocolNames = map[flow.Proto]string{flow.TCP: "tcp", flow.UDP: "udp", flow.ICMP: "icmp", flow.ICMPv6: "icmpv6"}

// writeIsolation replaces an interface's groups by an empty one, whose description lists them for the undo.
func writeIsolation(d *Draft, name string, networks []netip.Prefix) {
	d.Notes = append(d.Notes, "Set INTERFACE_ID, and run it once for the network interface of each of: "+joinValues(networks, ", ")+".")
	const networkInterface = `"${INTERFACE_ID:?}"`
	groupName := `"` + name + `-${INTERFACE_ID:?}"`
	describeInterface := "aws ec2 describe-network-interfaces --network-interface-ids " + networkInterface + " --output text --query"
	d.addApply(`VPC_ID=$(%s 'NetworkInterfaces[0].VpcId')`, describeInterface)
	d.addApply(`PREVIOUS_GROUPS=$(%s "join(' ', NetworkInterfaces[0].Groups[].GroupId)")`, describeInterface)
	d.addApply(`GROUP_ID=$(aws ec2 create-security-group --vpc-id "$VPC_ID" --group-name %s --description "$PREVIOUS_GROUPS" \
  --output text --query GroupId)`, groupName)
	d.addApply(`RULES=$(aws ec2 describe-security-groups --group-ids "$GROUP_ID" --output json --query 'SecurityGroups[0].IpPermissionsEgress')`)
	d.addApply(`aws ec2 revoke-security-group-egress --group-id "$GROUP_ID" --ip-permissions "$RULES"`)
	d.addApply(`aws ec2 modify-network-interface-attribute --network-interface-id %s --groups "$GROUP_ID"`, networkInterface)
	describeGroup := "aws ec2 describe-security-groups --filters Name=group-name,Values=" + groupName + " --output text --query"
	d.addUndo(`aws ec2 modify-network-interface-attribute --network-interface-id %s \
  --groups $(%s 'SecurityGroups[0].Description') &&`, networkInterface, describeGroup)
	d.addUndo(`aws ec2 delete-security-group --group-id "$(%s 'SecurityGroups[0].GroupId')"`, describeGroup)
}

// ipPermission is a service as EC2 spells it, where -1 means all.
type ipPermission struct {
	protocol         string
	fromPort, toPort int
	hasPorts, isICMP bool
}

func listIPPermissions(services []service) []ipPermission {
	if services == nil {
		return []ipPermission{{protocol: "-1", fromPort: -1, toPort: -1}}
	}
	var permissions []ipPermission
	for _, s := range services {
		permission := ipPermission{protocol: fmt.Sprint(uint8(s.proto)), fromPort: -1, toPort: -1}
		permission.isICMP = s.proto == flow.ICMP || s.proto == flow.ICMPv6
		permission.hasPorts = s.proto == flow.TCP || s.proto == flow.UDP
		if permission.hasPorts {
			permission.fromPort = int(s.port)
			permission.toPort = cmp.Or(int(s.port), math.MaxUint16)
		}
		permissions = append(permissions, permission)
	}
	return permissions
}

func selectValue[T any](condition bool, ifTrue, ifFalse T) T {
	if condition {
		return ifTrue
	}
	return ifFalse
}
