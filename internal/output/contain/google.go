package contain

import "fmt"

func writeGoogleFirewall(d *Draft, name string, blocks []block) {
	d.Notes = []string{"Set NETWORK to the VPC network of the internal hosts. Established connections continue."}
	for i, b := range blocks {
		ruleName := fmt.Sprintf("%s-%d", name, i+1)
		direction := selectValue(b.isInbound, "INGRESS", "EGRESS")
		var denied []object
		var rules []string
		for _, s := range b.services {
			protocol := fmt.Sprint(uint8(s.proto))
			if s.proto.HasPorts() {
				protocol = s.proto.String()
			}
			if s.port == 0 {
				denied = append(denied, object{"IPProtocol": protocol})
				rules = append(rules, protocol)
			} else {
				denied = append(denied, object{"IPProtocol": protocol, "ports": []string{fmt.Sprint(s.port)}})
				rules = append(rules, fmt.Sprint(protocol, ":", s.port))
			}
		}
		if b.services == nil {
			denied = []object{{"IPProtocol": "all"}}
			rules = []string{"all"}
		}
		d.addResource(object{
			"name": ruleName, "direction": direction, "priority": 0, "denied": denied, "sourceRanges": b.clients, "destinationRanges": b.servers,
		})
		d.addApply(`gcloud compute firewall-rules create %s --network "${NETWORK:?}" --direction %s --priority 0 --action DENY \
  --rules %s --source-ranges %s --destination-ranges %s`,
			ruleName, direction, joinValues(rules, ","), joinValues(b.clients, ","), joinValues(b.servers, ","))
		d.addUndo("gcloud compute firewall-rules delete %s", ruleName)
		d.addBlocked(b)
	}
}
