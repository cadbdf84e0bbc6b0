package console

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// endpoint is an address with its inventory name or other description, and the URL of its page.
type endpoint struct{ Address, Name, URL string }

// describeEndpoint returns host as the inventory and recorded, the attributes in its flows, describe it.
func (s *search) describeEndpoint(host flow.Host, recordedAsset flow.Asset) endpoint {
	entry := s.service.DescribeAddress(host, recordedAsset)
	address := host.Addr.String()
	name := cmp.Or(entry.Name, entry.Workload, entry.Service, entry.Instance, entry.ASName)
	return endpoint{address, name, s.BuildLink(formatHostPath(address))}
}

// formatService formats the proto and dport keys of a group, such as tcp/443. Port 0 means none.
func formatService(protocol, port any) string {
	name, _ := protocol.(string)
	if port == nil || port == any(uint64(0)) {
		return cmp.Or(name, "unknown")
	}
	return strings.TrimPrefix(fmt.Sprintf("%s/%d", name, port), "/")
}

// formatFlowService is formatService for the fields of a flow.
func formatFlowService(protocol flow.Proto, port uint16) string {
	return formatService(protocol.String(), uint64(port))
}

// formatLiteral returns value, a key of a group, in the syntax of a filter.
func formatLiteral(value any) string {
	switch value := value.(type) {
	case nil:
		return "nil"
	case uint64, float64:
		return fmt.Sprint(value)
	case time.Time:
		return strconv.Quote(value.Format(time.RFC3339Nano))
	default:
		return strconv.Quote(fmt.Sprint(value))
	}
}

func formatEquality(field string, value any) string { return field + " == " + formatLiteral(value) }

func joinConditions(conditions ...string) string { return strings.Join(conditions, " && ") }

// describeKey returns the endpoint for the src or dst key of a group.
func (s *search) describeKey(key any) endpoint {
	address, _ := key.(flow.Addr)
	return s.describeEndpoint(flow.Host{Addr: address}, flow.Asset{})
}
