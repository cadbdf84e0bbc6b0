package inventory

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// networkInterface holds the fields of EC2's NetworkInterface that identify a host.
type networkInterface struct {
	ID               string `json:"NetworkInterfaceId"`
	Owner            string `json:"OwnerId"`
	VPC              string `json:"VpcId"`
	Subnet           string `json:"SubnetId"`
	AvailabilityZone string `json:"AvailabilityZone"`
	Description      string `json:"Description"`
	InterfaceType    string `json:"InterfaceType"`
	Attachment       struct {
		Instance string `json:"InstanceId"`
	} `json:"Attachment"`
	TagSet []struct {
		Key   string `json:"Key"`
		Value string `json:"Value"`
	} `json:"TagSet"`

	privateAddress
	Secondary []privateAddress `json:"PrivateIpAddresses"`
	Ipv6      []struct {
		Ipv6Address string `json:"Ipv6Address"`
	} `json:"Ipv6Addresses"`
	Ipv4Prefixes []struct {
		Ipv4Prefix string `json:"Ipv4Prefix"`
	} `json:"Ipv4Prefixes"`
	Ipv6Prefixes []struct {
		Ipv6Prefix string `json:"Ipv6Prefix"`
	} `json:"Ipv6Prefixes"`
}

type privateAddress struct {
	Private     string `json:"PrivateIpAddress"`
	Association struct {
		Public  string `json:"PublicIp"`
		Carrier string `json:"CarrierIp"`
	} `json:"Association"`
}

func (inv *Inventory) addInterfaces(interfaces []networkInterface) error {
	for i := range interfaces {
		entry := interfaces[i].buildEntry()
		for _, address := range interfaces[i].listAddresses() {
			if err := inv.addAddress(address.field, address.value, entry, sourceInterfaces); err != nil {
				return err
			}
		}
	}
	return nil
}

type addressField struct{ field, value string }

func (n *networkInterface) listAddresses() []addressField {
	var fields []addressField
	for _, address := range append(n.Secondary, n.privateAddress) {
		fields = append(fields, addressField{"PrivateIpAddress", address.Private},
			addressField{"PublicIp", address.Association.Public}, addressField{"CarrierIp", address.Association.Carrier})
	}
	for _, address := range n.Ipv6 {
		fields = append(fields, addressField{"Ipv6Address", address.Ipv6Address})
	}
	for _, address := range n.Ipv4Prefixes {
		fields = append(fields, addressField{"Ipv4Prefix", address.Ipv4Prefix})
	}
	for _, address := range n.Ipv6Prefixes {
		fields = append(fields, addressField{"Ipv6Prefix", address.Ipv6Prefix})
	}
	return slices.Compact(fields)
}

// workloadTags lists the tag keys that name a workload, in priority order.
var workloadTags = []string{
	"workload", "app", "application", "service",
	"aws:ecs:serviceName", "aws:autoscaling:groupName", "eks:nodegroup-name",
}

var (
	// AWS services set the descriptions of the interfaces that they manage in fixed formats.
	loadBalancerPattern = regexp.MustCompile(`^ELB (?:(?:app|net|gwy)/)?([^/]+)`)
	lambdaPattern       = regexp.MustCompile(`^AWS Lambda VPC ENI-(.+?)(?:-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?$`)
	zoneRegionPattern   = regexp.MustCompile(`^([a-z-]+-\d+)`)
)

func (n *networkInterface) buildEntry() Entry {
	loadBalancerName := findSubmatch(loadBalancerPattern, n.Description)
	managedServiceName := cmp.Or(loadBalancerName, findSubmatch(lambdaPattern, n.Description))
	tags := make([]string, 0, len(n.TagSet))
	for _, tag := range n.TagSet {
		tags = append(tags, tag.Key+"="+tag.Value)
	}
	slices.Sort(tags)

	// Roles use the spelling of the interface-type field of VPC flow logs.
	role := strings.Replace(n.InterfaceType, "natGateway", "nat_gateway", 1)
	if role == "interface" {
		role = ""
	}
	if role == "" && loadBalancerName != "" {
		role = "load_balancer"
	}
	return Entry{
		Name: cmp.Or(n.findTag("Name"), managedServiceName, n.Attachment.Instance, n.Description),
		Asset: flow.Asset{
			Account: n.Owner, Region: findSubmatch(zoneRegionPattern, n.AvailabilityZone), VPC: n.VPC, Subnet: n.Subnet,
			Interface: n.ID, Instance: n.Attachment.Instance,
			Workload: cmp.Or(n.findTag(workloadTags...), managedServiceName), Role: role, Tags: strings.Join(tags, ","),
		},
	}
}

// findTag returns the value of the first of keys that is set on the interface.
func (n *networkInterface) findTag(keys ...string) string {
	for _, key := range keys {
		for _, tag := range n.TagSet {
			if strings.EqualFold(tag.Key, key) && tag.Value != "" {
				return tag.Value
			}
		}
	}
	return ""
}

func findSubmatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
