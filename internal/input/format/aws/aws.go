// Package aws defines the dialect of Amazon VPC and transit gateway flow logs.
package aws

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Dialect matches a flow log in the default format or a custom format.
var Dialect = &tabular.Dialect{
	Name:         "aws",
	Matches:      matchesHeader,
	InferColumns: inferColumns,
	Fields: map[tabular.Field][]string{
		// The pkt- fields hold the packet's addresses. srcaddr and dstaddr may hold the interface's.
		tabular.Src: {"pktsrcaddr", "srcaddr", "sourceaddress"}, tabular.Dst: {"pktdstaddr", "dstaddr", "destinationaddress"},
	},
	Traits:     flow.OneWay | flow.CoarseTime,
	NewRefiner: newRefiner,
	Advice:     buildAdvice,

	AllowsTemplates: true,
}

// NoteSkippedData is the note for a record with the status SKIPDATA.
const NoteSkippedData = "Coverage gap: AWS dropped an unknown number of records (SKIPDATA), so some traffic is missing."

var defaultFields = strings.Fields(`version account-id interface-id srcaddr dstaddr srcport dstport
	protocol packets bytes start end action log-status`)

var gatewayFields = strings.Fields(`version resource-type account-id tgw-id tgw-attachment-id tgw-src-vpc-account-id
	tgw-dst-vpc-account-id tgw-src-vpc-id tgw-dst-vpc-id tgw-src-subnet-id tgw-dst-subnet-id tgw-src-eni tgw-dst-eni
	tgw-src-az-id tgw-dst-az-id tgw-pair-attachment-id srcaddr dstaddr srcport dstport protocol packets bytes start end
	log-status type packets-lost-no-route packets-lost-blackhole packets-lost-mtu-exceeded packets-lost-ttl-expired
	tcp-flags region flow-direction pkt-src-aws-service pkt-dst-aws-service`)

// awsOnlyKeys are the fields that no other format has.
var awsOnlyKeys = strings.Fields(`accountid interfaceid logstatus vpcid subnetid instanceid pktsrcaddr pktdstaddr
	flowdirection azid tgwid tgwattachmentid`)

// sharedKeys are the remaining fields of the early log versions.
var sharedKeys = strings.Fields(`version srcaddr dstaddr srcport dstport protocol packets bytes start end action tcpflags type region`)

func matchesHeader(header *tabular.Header) bool {
	awsOnlyCount := header.CountColumns(awsOnlyKeys...)
	sharedCount := header.CountColumns(sharedKeys...)
	hasAddresses := header.FindColumn("srcaddr", "dstaddr", "pktsrcaddr", "pktdstaddr") >= 0
	return awsOnlyCount >= 2 || hasAddresses && awsOnlyCount == 1 || hasAddresses && sharedCount >= len(header.Keys)-1
}

// inferColumns returns the column names for firstRow: those of --aws-format, or those of the VPC
// or transit gateway default format that firstRow matches.
func inferColumns(firstRow []string, options *source.Options) ([]string, error) {
	var prefix []string
	if strings.Contains(firstRow[0], "T") && cell.IsDate([]byte(firstRow[0])) { // CloudWatch exports prepend a timestamp
		prefix = []string{"export-time"}
		firstRow = firstRow[1:]
		if len(firstRow) > 0 && streamNamePattern.MatchString(firstRow[0]) { // `aws logs tail` also prepends the stream name
			prefix = append(prefix, "log-stream")
			firstRow = firstRow[1:]
		}
	}
	formatFields := strings.FieldsFunc(options.AWSFormat, func(char rune) bool { return strings.ContainsRune("${}, \t\r\n", char) })
	switch {
	case len(formatFields) == len(firstRow) && len(formatFields) > 0:
		if !matchesHeader(tabular.NewHeader(formatFields)) && !slices.Contains(formatFields, "srcaddr") {
			return nil, fmt.Errorf("--aws-format %q does not list fields of a VPC flow log", options.AWSFormat)
		}
		return slices.Concat(prefix, formatFields), nil
	case isDefaultFormat(firstRow):
		return slices.Concat(prefix, defaultFields), nil
	case isGatewayDefaultFormat(firstRow):
		return slices.Concat(prefix, gatewayFields), nil
	case !hasFlowLogValues(firstRow) && !strings.EqualFold(options.FormatName, "aws"):
		return nil, nil
	case len(formatFields) > 0:
		return nil, fmt.Errorf("--aws-format lists %d fields, but the first record has %d", len(formatFields), len(firstRow))
	}
	return nil, errCustomFormat
}

var errCustomFormat = errors.New("VPC flow log in a custom format without a header; " +
	"specify the format with --aws-format '${version} ${srcaddr} …'")

var (
	streamNamePattern = regexp.MustCompile(`^(eni|tgw)-[\w-]+-(all|accept|reject)$`)
	logStatuses       = []string{"OK", "NODATA", "SKIPDATA"}
)

func isGatewayDefaultFormat(record []string) bool {
	return len(record) == len(gatewayFields) && record[0] == "6" && strings.HasPrefix(record[1], "TransitGateway") &&
		strings.HasPrefix(record[3], "tgw-") && slices.Contains(logStatuses, record[25])
}

func isDefaultFormat(record []string) bool {
	return len(record) == len(defaultFields) && record[0] == "2" && strings.HasPrefix(record[2], "eni-") &&
		slices.Contains([]string{"ACCEPT", "REJECT", "-"}, record[12]) && slices.Contains(logStatuses, record[13])
}

func hasFlowLogValues(record []string) bool {
	return slices.ContainsFunc(record, func(value string) bool {
		return slices.Contains([]string{"ACCEPT", "REJECT", "NODATA", "SKIPDATA"}, value) ||
			strings.HasPrefix(value, "eni-") || strings.HasPrefix(value, "vpc-") || strings.HasPrefix(value, "tgw-")
	})
}

func newRefiner(mapping *tabular.Mapping) tabular.Refiner {
	header := mapping.Header
	statusColumn := header.FindColumn("logstatus")
	actionColumn := header.FindColumn("action")
	flagsColumn := header.FindColumn("tcpflags")
	resolveSide := newSideResolver(header)
	isForwarded := newHopDetector(header)
	observers := mapping.NewAssetReader(describeObserver)
	sources := mapping.NewAssetReader(newEndpointDescriber("src"))
	targets := mapping.NewAssetReader(newEndpointDescriber("dst"))
	hasAddresses := mapping.Column(tabular.Src) >= 0 && mapping.Column(tabular.Dst) >= 0
	return func(record *flow.Flow, row *cell.Row, _ []float32, output *source.Output) bool {
		switch logStatus := row.Text(statusColumn); {
		case string(logStatus) == "OK":
		case cell.EqualFold(logStatus, "SKIPDATA"):
			output.CountIgnored("SKIPDATA", 1)
			output.AddNote(NoteSkippedData)
			return false
		case cell.EqualFold(logStatus, "NODATA"),
			statusColumn < 0 && hasAddresses && record.Traits&(flow.HasAddrs|flow.HasPackets|flow.HasBytes) == 0:
			output.CountIgnored("NODATA", 1)
			return false
		}
		if action := row.Text(actionColumn); string(action) != "ACCEPT" && cell.EqualFold(action, "REJECT") {
			record.Outcome = flow.Rejected
		}
		if record.Proto == flow.TCP && flagsColumn >= 0 {
			if flagBits, ok := mapping.Notation.ParseCount(row.Text(flagsColumn)); ok {
				record.SrcFlags = flow.TCPFlags(flagBits)
				record.Traits |= flow.HasFlags
			}
		}
		observer := observers.Read(row)
		src := sources.Read(row)
		dst := targets.Read(row)
		record.Observer = observer.ID
		record.SrcAsset = src.ID
		record.DstAsset = dst.ID
		if record.HasTraits(flow.HasAddrs) {
			record.SrcScope = resolveScope(record.Src, src, observer)
			record.DstScope = resolveScope(record.Dst, dst, observer)
		}
		record.Side = resolveSide(row)
		if isForwarded(row, record.Side) {
			record.Traits |= flow.Forwarded
		}
		return true
	}
}

// resolveScope returns the scope of a private address: the endpoint's VPC if the record has one,
// otherwise the observer's.
func resolveScope(addr flow.Addr, endpoint, observer tabular.ScopedAsset) flow.Scope {
	if addr.IsPublic() {
		return 0
	}
	return cmp.Or(endpoint.Scope, observer.Scope)
}
