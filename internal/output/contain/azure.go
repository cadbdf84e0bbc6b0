package contain

import (
	"fmt"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// firstAzurePriority is the highest priority that a security rule can have.
const firstAzurePriority = 100

var azureProtocols = map[flow.Proto]string{flow.TCP: "Tcp", flow.UDP: "Udp", flow.ICMP: "Icmp"}

func writeAzureRules(d *Draft, name string, blocks []block) {
	d.Notes = []string{
		"Set NSG_ID to the resource ID of the internal hosts' network security group. Established connections continue.",
		"If its priorities from 100 on are in use, set FIRST_PRIORITY to an unused one below those of its allow rules.",
	}
	addRule := func(b block, protocol, ports string) {
		index := len(d.Resources)
		url := fmt.Sprintf(`"${NSG_ID:?}/securityRules/%s-%d?api-version=2024-05-01"`, name, index+1)
		rule := d.addResource(object{"properties": object{
			"access": "Deny", "priority": firstAzurePriority + index, "direction": selectValue(b.isInbound, "Inbound", "Outbound"),
			"sourceAddressPrefixes": b.clients, "destinationAddressPrefixes": b.servers,
			"protocol": protocol, "sourcePortRange": "*", "destinationPortRange": ports,
		}})
		rule = strings.Replace(rule, fmt.Sprint(`"priority":`, firstAzurePriority+index),
			fmt.Sprintf(`"priority":'$((${FIRST_PRIORITY:-%d} + %d))'`, firstAzurePriority, index), 1)
		d.addApply("az rest --method put --url %s --body %s", url, rule)
		d.addUndo("az rest --method delete --url %s", url)
	}
	for _, b := range blocks {
		for _, s := range b.services {
			if azureProtocols[s.proto] == "" { // which only a rule for all protocols matches
				b.services = nil
			}
		}
		for _, s := range b.services {
			addRule(b, azureProtocols[s.proto], selectValue(s.port == 0, "*", fmt.Sprint(s.port)))
		}
		if b.services == nil {
			addRule(b, "*", "*")
		}
		d.addBlocked(b)
	}
}
