package dissect_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/dissect"
	"github.com/flowsieve/flowsieve/internal/input/packet"
)

var (
	clientAddress = flow.AddrFrom4([4]byte{10, 0, 0, 1})
	serverAddress = flow.AddrFrom4([4]byte{10, 0, 0, 2})
)

func newSegment(serverPort uint16, sequence int, data []byte) *packet.Packet {
	return &packet.Packet{
		Src: clientAddress, Dst: serverAddress, SrcPort: 4000, DstPort: serverPort,
		Proto: flow.TCP, Seq: uint32(sequence), Data: data, PayloadLength: uint32(len(data)),
	}
}

func extractNames(packets ...*packet.Packet) (records []flow.NameRecord) {
	var dissector dissect.Dissector
	for _, decodedPacket := range packets {
		records = dissector.AppendNames(records, decodedPacket, 1, 1)
	}
	return records
}

// captureClientHello returns the first record that the standard library's client sends.
func captureClientHello(tb testing.TB) []byte {
	tb.Helper()
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: "www.example.com"}).HandshakeContext(tb.Context())
	}()
	hello := make([]byte, 1<<14)
	byteCount, err := server.Read(hello)
	if err != nil {
		tb.Fatal(err)
	}
	return hello[:byteCount]
}

func TestServerNameIsFoundOnceAtEverySegmentBoundary(t *testing.T) {
	hello := captureClientHello(t)
	for boundary := 6; boundary <= len(hello); boundary++ {
		records := extractNames(newSegment(443, 0, hello[:boundary]), newSegment(443, boundary, hello[boundary:]))
		if len(records) != 1 || records[0].Name != "www.example.com" || records[0].Kind != flow.ServerName {
			t.Fatalf("boundary %d: records are %+v", boundary, records)
		}
	}
}

func TestHTTPRequests(t *testing.T) {
	for request, expected := range map[string]string{
		"GET / HTTP/1.1\r\nAccept: */*\r\nhost:  Example.com:8080\r\n\r\n": fmt.Sprint(flow.ServerName, " example.com"),
		"CONNECT example.com:443 HTTP/1.1\r\n\r\n":                         fmt.Sprint(flow.ProxyTarget, " example.com"),
		"GET / HTTP/1.1\r\nHost: example.co":                               "", // cut by the snap length
		"POST / HTTP/1.0\r\n\r\nHost: body.example.com\r\n":                "",
		"GET / HTTP/1.1\r\nHost: [2001:db8::1]\r\n\r\n":                    "",
	} {
		actual := ""
		for _, record := range extractNames(newSegment(80, 0, []byte(request))) {
			actual += fmt.Sprint(record.Kind, " ", record.Name)
		}
		if actual != expected {
			t.Errorf("%q: extracted %q, expected %q", request, actual, expected)
		}
	}
}

// buildDNSResponse encodes a response with another library than the one that decodes it.
func buildDNSResponse(tb testing.TB) []byte {
	tb.Helper()
	name := []byte("www.example.com")
	message := layers.DNS{
		QR:        true,
		Questions: []layers.DNSQuestion{{Name: name, Type: layers.DNSTypeA, Class: layers.DNSClassIN}},
		Answers: []layers.DNSResourceRecord{
			{Name: name, Type: layers.DNSTypeCNAME, Class: layers.DNSClassIN, CNAME: []byte("cdn.example.net")},
			{Name: name, Type: layers.DNSTypeTXT, Class: layers.DNSClassIN, TXTs: [][]byte{[]byte("hello")}},
			{Name: name, Type: layers.DNSTypeA, Class: layers.DNSClassIN, IP: net.IPv4(192, 0, 2, 1).To4()},
		},
	}
	buffer := gopacket.NewSerializeBuffer()
	if err := message.SerializeTo(buffer, gopacket.SerializeOptions{FixLengths: true}); err != nil {
		tb.Fatal(err)
	}
	return buffer.Bytes()
}

func TestDNSResponseOverUDPAndTCP(t *testing.T) {
	message := buildDNSResponse(t)
	expected := []flow.NameRecord{
		{Name: "www.example.com", NameEvent: flow.NameEvent{
			Kind: flow.DNSResponse, Time: 1, Line: 1, Status: flow.DNSNoError, DataBytes: 6,
			Client: clientAddress, ClientPort: 4000, Server: serverAddress, ServerPort: 53,
		}},
		{Name: "www.example.com", NameEvent: flow.NameEvent{
			Kind: flow.DNSAnswer, Time: 1, Line: 1, Client: clientAddress, Server: flow.AddrFrom4([4]byte{192, 0, 2, 1}),
		}},
	}
	for proto, data := range map[flow.Proto][]byte{flow.UDP: message, flow.TCP: append([]byte{0, byte(len(message))}, message...)} {
		records := extractNames(&packet.Packet{Src: serverAddress, Dst: clientAddress, SrcPort: 53, DstPort: 4000, Proto: proto, Data: data})
		if !slices.Equal(records, expected) {
			t.Errorf("%s: records are %+v", proto, records)
		}
	}
}

func FuzzAppendNames(f *testing.F) {
	hello := captureClientHello(f)
	f.Add(uint16(443), hello[:50], hello[50:])
	f.Add(uint16(53), append([]byte{0, 0}, buildDNSResponse(f)...), []byte{})
	f.Add(uint16(80), []byte("GET http://a.example/ HTTP/1.1\r\nHost: b\r\n\r\n"), []byte{})
	f.Fuzz(func(t *testing.T, port uint16, first, second []byte) {
		for _, record := range extractNames(newSegment(port, 0, first), newSegment(port, len(first), second)) {
			if record.Name == "" {
				t.Fatalf("record without a name: %+v", record)
			}
		}
	})
}
