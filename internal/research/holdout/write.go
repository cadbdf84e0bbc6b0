package holdout

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// direction is the traffic of one side of a connection, with IP headers.
type direction struct{ packets, bytes int64 }

func (c *connection) countDirections() (request, response direction) {
	const segmentSize, tcpHeaderSize, udpHeaderSize, controlPackets = 1400, 52, 28, 4
	requestSegments := c.requestBytes/segmentSize + 1
	responseSegments := c.responseBytes/segmentSize + 1
	switch {
	case c.outcome == dropped:
		return direction{1, 60}, direction{}
	case c.outcome == refused:
		return direction{1, 60}, direction{1, 40}
	case c.isUDP:
		return direction{requestSegments, c.requestBytes + udpHeaderSize*requestSegments},
			direction{responseSegments, c.responseBytes + udpHeaderSize*responseSegments}
	}
	keepAlives := int64(c.duration / time.Minute)
	request.packets = controlPackets + keepAlives + requestSegments + responseSegments/8
	response.packets = controlPackets + keepAlives + responseSegments + requestSegments/8
	request.bytes = c.requestBytes + tcpHeaderSize*request.packets
	response.bytes = c.responseBytes + tcpHeaderSize*response.packets
	return request, response
}

func newZeekLog(path, extraFields string) *bytes.Buffer {
	fields := strings.ReplaceAll("ts uid id.orig_h id.orig_p id.resp_h id.resp_p "+extraFields, " ", "\t")
	return bytes.NewBufferString("#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\t" + path + "\n#fields\t" + fields + "\n")
}

func (c *connection) formatZeekKey() string {
	start := epoch.Add(c.start).UnixMicro()
	return fmt.Sprintf("%d.%06d\tC%x%x\t%s\t%d\t%s\t%d", start/1e6, start%1e6, int64(c.start), c.client.Port(),
		c.client.Addr(), c.client.Port(), c.server.Addr(), c.server.Port())
}

// WriteZeek writes conn.log, dns.log and ssl.log into directory.
func (n *Network) WriteZeek(directory string) error {
	connLog := newZeekLog("conn", "proto duration orig_bytes resp_bytes conn_state history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes")
	dnsLog := newZeekLog("dns", "proto query qtype_name rcode_name answers TTLs")
	sslLog := newZeekLog("ssl", "version server_name established")
	for _, c := range n.connections {
		protocol := "tcp"
		state := [...]string{answered: "SF\tShADadFf", refused: "REJ\tSr", dropped: "S0\tS"}[c.outcome]
		if c.isUDP {
			protocol = "udp"
			state = "SF\tDd"
		}
		request, response := c.countDirections()
		fmt.Fprintf(connLog, "%s\t%s\t%.6f\t%d\t%d\t%s\t%d\t%d\t%d\t%d\n", c.formatZeekKey(), protocol, c.duration.Seconds(),
			c.requestBytes, c.responseBytes, state, request.packets, request.bytes, response.packets, response.bytes)
		if c.domain != "" && c.server.Port() == 443 && c.outcome == answered {
			fmt.Fprintf(sslLog, "%s\tTLSv13\t%s\tT\n", c.formatZeekKey(), c.domain)
		}
	}
	for _, query := range n.lookups {
		result := "NXDOMAIN\t-\t-"
		if query.answer.IsValid() {
			result = "NOERROR\t" + query.answer.String() + "\t1800.000000"
		}
		fmt.Fprintf(dnsLog, "%s\tudp\t%s\tA\t%s\n", query.formatZeekKey(), query.domain, result)
	}
	return errors.Join(
		os.WriteFile(filepath.Join(directory, "conn.log"), connLog.Bytes(), 0o600),
		os.WriteFile(filepath.Join(directory, "dns.log"), dnsLog.Bytes(), 0o600),
		os.WriteFile(filepath.Join(directory, "ssl.log"), sslLog.Bytes(), 0o600))
}

// WriteAWS writes VPC flow logs with the default fields into directory. Each
// interface logs each direction separately, in intervals of at most ten minutes.
func (n *Network) WriteAWS(directory string) error {
	const aggregation = 10 * time.Minute
	type record struct {
		start int64
		line  string
	}
	var records []record
	for _, c := range n.connections {
		protocol := 6
		if c.isUDP {
			protocol = 17
		}
		intervalCount := int64(c.duration/aggregation) + 1
		addRecords := func(observer netip.Addr, source, destination netip.AddrPort, total direction) {
			if total.packets == 0 || !slices.Contains(n.all, observer) {
				return
			}
			action := "ACCEPT"
			if c.outcome == dropped && observer == c.server.Addr() {
				action = "REJECT"
			}
			for i := range intervalCount {
				offset := time.Duration(i) * aggregation
				start := epoch.Add(c.start + offset).Unix()
				stop := epoch.Add(c.start+min(c.duration, offset+aggregation)).Unix() + 1 + n.random.Int64N(20)
				records = append(records, record{start, fmt.Sprintf("2 210987654321 eni-0a1b2c3d4%x %s %s %d %d %d %d %d %d %d %s OK\n",
					observer.As4(), source.Addr(), destination.Addr(), source.Port(), destination.Port(), protocol,
					max(1, total.packets/intervalCount), total.bytes/intervalCount, start, stop, action)})
			}
		}
		request, response := c.countDirections()
		for _, observer := range []netip.Addr{c.client.Addr(), c.server.Addr()} {
			addRecords(observer, c.client, c.server, request)
			addRecords(observer, c.server, c.client, response)
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.start, b.start) })
	log := bytes.NewBufferString("version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status\n")
	for _, r := range records {
		log.WriteString(r.line)
	}
	return os.WriteFile(filepath.Join(directory, "flows.log"), log.Bytes(), 0o600)
}
