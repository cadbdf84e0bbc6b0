package aws

import (
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
)

// recommendedFields lists the fields that detection uses. Transit gateway logs support only
// those with inGatewayLogs set.
var recommendedFields = []struct {
	fields, purpose string
	inGatewayLogs   bool
}{
	{"srcaddr dstaddr srcport dstport protocol packets bytes start end", "run every detector", true},
	{"action", "identify blocked traffic", false},
	{"tcp-flags", "distinguish clients from servers", true},
	{"pkt-srcaddr pkt-dstaddr flow-direction", "identify the hosts behind NAT gateways and in pods", false},
	{"vpc-id", "separate overlapping address ranges", false},
	{"instance-id pkt-src-aws-service pkt-dst-aws-service", "identify instances and AWS services", false},
}

func buildAdvice(mapping *tabular.Mapping) (advice []string) {
	isGatewayLog := isGateway(mapping.Header)
	for _, recommendation := range recommendedFields {
		missing := slices.DeleteFunc(strings.Fields(recommendation.fields), func(field string) bool {
			return mapping.Header.FindColumn(tabular.NormalizeName(field)) >= 0
		})
		if len(missing) > 0 && (recommendation.inGatewayLogs || !isGatewayLog) {
			advice = append(advice, "To "+recommendation.purpose+", add ${"+strings.Join(missing, "} ${")+"} to the log format.")
		}
	}
	return advice
}

func isGateway(header *tabular.Header) bool {
	return header.FindColumn("tgwid", "tgwattachmentid") >= 0
}
