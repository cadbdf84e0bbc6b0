package registry_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// formatNameRecords formats each record as its kind, client, server, name and DNS status.
func formatNameRecords(records []flow.NameRecord) []string {
	kinds := []string{"query", "response", "answer", "server", "proxy"}
	statuses := []string{"", " noerror", " notfound"}
	var lines []string
	for _, record := range records {
		line := fmt.Sprintf("%s %s:%d %s:%d %s%s", kinds[record.Kind], record.Client, record.ClientPort,
			record.Server, record.ServerPort, record.Name, statuses[record.Status])
		if record.DataBytes > 0 {
			line += fmt.Sprint(" data=", record.DataBytes)
		}
		lines = append(lines, line)
	}
	return lines
}

const (
	zeekEndpointFields = "ts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\t"
	zeekDNSLog         = "#path\tdns\n#fields\t" + zeekEndpointFields + "trans_id\tquery\trcode_name\tanswers\n" +
		"1700000000.5\tC1\t10.0.0.1\t4000\t10.0.0.2\t53\t1\tWWW.Example.com\tNOERROR\tcdn.example.net,192.0.2.1,2001:db8::1\n" +
		"1700000000.5\tC2\t10.0.0.1\t4001\t10.0.0.2\t53\t2\ta.example.com\tNXDOMAIN\t-\n" +
		"1700000000.5\tC3\t10.0.0.1\t4002\t10.0.0.2\t53\t3\tb.example.com\tNOERROR\tTXT 5 hello\n" +
		"1700000000.5\tC4\t10.0.0.1\t5353\t224.0.0.251\t5353\t0\tprinter.local\t-\t-\n"
	zeekHTTPLog = "#path\thttp\n#fields\t" + zeekEndpointFields + "trans_depth\tmethod\thost\turi\n" +
		"1700000000.5\tC5\t10.0.0.1\t4003\t192.0.2.1\t8080\t1\tGET\texample.com:8080\t/\n" +
		"1700000000.5\tC6\t10.0.0.1\t4004\t10.0.0.3\t3128\t1\tCONNECT\tforged.example.com\texample.org:443\n" +
		"1700000000.5\tC7\t10.0.0.1\t4005\t10.0.0.3\t3128\t1\tGET\t-\thttp://user@example.net/a\n" +
		"1700000000.5\tC8\t10.0.0.1\t4006\t192.0.2.1\t80\t1\tGET\t192.0.2.1\t/\n" +
		"1700000000.5\tC9\t10.0.0.1\t4007\t192.0.2.1\t80\t1\tGET\t<script>\t/\n"
	zeekSSLLog = "#path\tssl\n#fields\t" + zeekEndpointFields + "server_name\testablished\n" +
		"1700000000.5\tCa\t10.0.0.1\t4008\t192.0.2.1\t443\texample.com\tT\n" +
		"1700000000.5\tCb\t10.0.0.1\t4009\t192.0.2.1\t443\t-\tT\n"
	zeekEndpointJSON = `{"ts":1700000000.5,"uid":"C1","id.orig_h":"10.0.0.1","id.orig_p":4000,"id.resp_h":"10.0.0.2","id.resp_p":53,`
	zeekDNSObject    = zeekEndpointJSON + `"trans_id":1,"query":"www.example.com","rcode_name":"NOERROR","answers":["cdn.example.net","192.0.2.1","2001:db8::1"]}` + "\n"
)

var expectedDNSRecords = []string{
	"query 10.0.0.1:4000 10.0.0.2:53 www.example.com noerror",
	"answer 10.0.0.1:0 192.0.2.1:0 www.example.com",
	"answer 10.0.0.1:0 2001:db8::1:0 www.example.com",
	"query 10.0.0.1:4001 10.0.0.2:53 a.example.com notfound",
	"query 10.0.0.1:4002 10.0.0.2:53 b.example.com noerror data=5",
}

func TestZeekNameLogs(t *testing.T) {
	dns := mustRead(t, "zeek", zeekDNSLog, source.Options{})
	expectEqual(t, "dns", formatNameRecords(dns.NameRecords), expectedDNSRecords)
	expectEqual(t, "dns counts", fmt.Sprint(dns.Records, dns.NameCount, dns.Skipped), "0 3 map[local name service query:1]")
	expectEqual(t, "time", dns.NameRecords[0].Time, 1700000000_500_000_000)

	http := mustRead(t, "zeek", zeekHTTPLog, source.Options{})
	expectEqual(t, "http", formatNameRecords(http.NameRecords), []string{
		"server 10.0.0.1:4003 192.0.2.1:8080 example.com",
		"proxy 10.0.0.1:4004 10.0.0.3:3128 example.org",
		"proxy 10.0.0.1:4005 10.0.0.3:3128 example.net",
	})
	expectEqual(t, "http skips", http.Skipped, map[string]uint64{"TLS or HTTP record without a host name": 2})

	ssl := mustRead(t, "zeek", zeekSSLLog, source.Options{})
	expectEqual(t, "ssl", formatNameRecords(ssl.NameRecords), []string{"server 10.0.0.1:4008 192.0.2.1:443 example.com"})

	concatenatedResult := mustRead(t, "zeek", zeekDNSLog+zeekLog+zeekSSLLog+zeekHTTPLog, source.Options{})
	expectEqual(t, "concatenated", fmt.Sprint(concatenatedResult.Records, concatenatedResult.NameCount), "6 7")

	later := mustRead(t, "zeek", zeekDNSLog, source.Options{Since: time.Unix(1700000001, 0)})
	expectEqual(t, "outside the period", fmt.Sprint(len(later.NameRecords), later.Skipped["outside --since and --until"]), "0 3")
}

func TestZeekNameLogExports(t *testing.T) {
	unansweredText := zeekEndpointJSON + `"trans_id":1}` + "\n"
	for description, text := range map[string]string{
		"JSON": zeekDNSObject,
		"JSON whose first records lack optional keys": strings.Repeat(unansweredText, source.HeadSize/len(unansweredText)+1) + zeekDNSObject,
		"JSON combined with conn":                     zeekObject + "\n" + zeekDNSObject,
		"CSV": "ts,uid,id.orig_h,id.orig_p,id.resp_h,id.resp_p,query,rcode_name,answers\n" +
			`1700000000.5,C1,10.0.0.1,4000,10.0.0.2,53,www.example.com,NOERROR,"cdn.example.net,192.0.2.1,2001:db8::1"` + "\n",
		"Filebeat CSV": "@timestamp,zeek.session_id,source.ip,source.port,destination.ip,destination.port,zeek.dns.query,zeek.dns.rcode_name,zeek.dns.answers\n" +
			`2023-11-14 22:13:20.5+00:00,C1,10.0.0.1,4000.0,10.0.0.2,53,www.example.com,NOERROR,"['cdn.example.net', '192.0.2.1', '2001:db8::1']"` + "\n",
	} {
		expectEqual(t, description, formatNameRecords(mustRead(t, "zeek", text, source.Options{}).NameRecords), expectedDNSRecords[:3])
	}
}

func buildEVEEvent(eventType, details string, isReversed bool) string {
	endpoints := `"src_ip":"10.0.0.1","src_port":4000,"dest_ip":"10.0.0.2","dest_port":53`
	if isReversed {
		endpoints = `"src_ip":"10.0.0.2","src_port":53,"dest_ip":"10.0.0.1","dest_port":4000`
	}
	return fmt.Sprintf(`{"timestamp":"2023-11-14T23:13:20.500000+0100","event_type":%[1]q,%s,%[1]q:{%[3]s}}`+"\n", eventType, endpoints, details)
}

func TestSuricataNameEvents(t *testing.T) {
	const endpoints = " 10.0.0.1:4000 10.0.0.2:53 example.com"
	const questions = `"queries":[{"rrname":"example.com","rrtype":"A"}],"rcode":"NOERROR"`
	const answers = `"answers":[{"rrname":"example.com","rrtype":"CNAME","rdata":"a.example.net"},{"rrname":"a.example.net","rrtype":"A","rdata":"192.0.2.1"}]`
	const answerV2 = `"type":"answer","rrname":"example.com","rrtype":"A","rcode":"NOERROR",`
	resolved := []string{"response" + endpoints + " noerror", "answer 10.0.0.1:0 192.0.2.1:0 example.com"}
	for text, expected := range map[string][]string{
		buildEVEEvent("dns", `"type":"query","rrname":"example.com"`, false):                                             {"query" + endpoints},
		buildEVEEvent("dns", `"version":3,"type":"request",`+questions, false):                                           {"query" + endpoints},
		buildEVEEvent("dns", `"version":3,"type":"response",`+questions+","+answers, true):                               resolved,
		buildEVEEvent("dns", answerV2+answers+`,"grouped":{"A":["192.0.2.1"]}`, false):                                   resolved,
		buildEVEEvent("dns", answerV2+`"grouped":{"A":["192.0.2.1"]}`, false):                                            resolved,
		buildEVEEvent("dns", answerV2+`"rdata":"192.0.2.1"`, true):                                                       resolved,
		buildEVEEvent("tls", `"sni":"example.com"`, false):                                                               {"server" + endpoints},
		buildEVEEvent("http", `"hostname":"example.com","url":"/","http_method":"GET"`, false):                           {"server" + endpoints},
		buildEVEEvent("http", `"url":"example.com:443","http_method":"CONNECT"`, false):                                  {"proxy" + endpoints},
		`{"firewall_name":"edge","event":` + strings.TrimSpace(buildEVEEvent("tls", `"sni":"example.com"`, false)) + "}": {"server" + endpoints},
	} {
		records := mustRead(t, "suricata", text, source.Options{}).NameRecords
		expectEqual(t, text, formatNameRecords(records), expected)
		expectEqual(t, "time", records[0].Time, 1700000000_500_000_000)
	}
}

const route53Entry = `{"version":"1.100000","account_id":"111122223333","region":"us-east-1","vpc_id":"vpc-1","query_timestamp":"2023-11-14T22:13:20Z",` +
	`"query_name":"example.com.","query_type":"A","query_class":"IN","rcode":"NOERROR","answers":[{"Rdata":"192.0.2.1","Type":"A","Class":"IN"}],` +
	`"srcaddr":"10.0.0.1","srcport":"4000","transport":"UDP","srcids":{"instance":"i-1"}}`

func TestRoute53QueryLog(t *testing.T) {
	expected := []string{"query 10.0.0.1:0 :::53 example.com noerror", "answer 10.0.0.1:0 192.0.2.1:0 example.com"}
	records := mustRead(t, "route53", route53Entry, source.Options{}).NameRecords
	expectEqual(t, "records", formatNameRecords(records), expected)
	expectEqual(t, "scope", records[1].Scope, flow.ScopeOf("", "vpc-1"))
	expectEqual(t, "time", records[0].Time, 1700000000*int64(time.Second))

	wrappedResult := readText(t, `{"events":[{"ingestionTime":1,"message":`+strconv.Quote(route53Entry)+`}]}`, source.Options{})
	expectEqual(t, "from CloudWatch", formatNameRecords(wrappedResult.NameRecords), expected)

	malformedResult := readText(t, route53Entry+"\n"+route53Entry+"\n"+strings.Replace(route53Entry, "10.0.0.1", "x", 1), source.Options{})
	expectEqual(t, "malformed", fmt.Sprint(malformedResult.NameCount, malformedResult.Examples), `2 [line 3: bad address in field "srcaddr": "x"]`)
}

var inertNamePattern = regexp.MustCompile(`^[-a-z0-9_.\\]+$`)

// FuzzNameLogs checks that every name is inert text, and that every record is counted once.
func FuzzNameLogs(f *testing.F) {
	for _, seed := range []string{
		zeekDNSLog, zeekHTTPLog, zeekSSLLog, zeekDNSObject, route53Entry,
		strings.Replace(zeekDNSObject, "www", `=\u001b[2J<b>\n`, 1),
		buildEVEEvent("dns", `"type":"answer","rrname":"example.com","grouped":{"A":["192.0.2.1"],"TXT":["a"]}`, true),
		buildEVEEvent("http", `"url":"http://example.com/"`, false),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		readResult := readText(t, text, source.Options{})
		var recordCount uint64
		for _, record := range readResult.NameRecords {
			if !inertNamePattern.MatchString(record.Name) || record.Line < 1 {
				t.Fatalf("invalid record %+v", record)
			}
			if record.Kind != flow.DNSAnswer {
				recordCount++
			}
		}
		if readResult.File == "input" && recordCount != readResult.NameCount {
			t.Fatalf("%d records are counted as %d", recordCount, readResult.NameCount)
		}
	})
}
