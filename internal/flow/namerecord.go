package flow

import (
	"fmt"
	"strings"
)

// NameRecord is one observation of a name in a DNS message, a TLS handshake or an HTTP request.
type NameRecord struct {
	NameEvent
	// Name is lower case, and has only letters, digits and the characters -_.\ in ASCII.
	Name string
}

// NameEvent is the pointer-free part of a [NameRecord].
type NameEvent struct {
	// Time is in Unix nanoseconds.
	Time int64 `column:"Time"`
	// Line is the 1-based line or frame number. It is not stored.
	Line   int64 `column:"Line"`
	Client Addr  `column:"Client"`
	// Server is the connection's server or, in a DNSAnswer, the address that Name resolved to. It
	// is zero if the log does not identify the resolver.
	Server     Addr     `column:"Server"`
	Scope      Scope    `column:"Scope"`
	ClientPort uint16   `column:"ClientPort"`
	ServerPort uint16   `column:"ServerPort"`
	Kind       NameKind `column:"Kind"`
	// Status and DataBytes describe the response of a DNSQuery or DNSResponse. DataBytes is the size
	// of its TXT and NULL data.
	Status    DNSStatus `column:"Status"`
	DataBytes uint16    `column:"DataBytes"`
}

// NameKind is the type of a [NameRecord].
type NameKind uint8

// The kinds of name record. Their values are stored.
const (
	// DNSQuery is a query, with its response if the log has both in one record.
	DNSQuery NameKind = iota
	// DNSResponse is a response that is logged separately from its query.
	DNSResponse
	// DNSAnswer is one address in a response. It follows that response's record.
	DNSAnswer
	// ServerName is a TLS server name or an HTTP host.
	ServerName
	// ProxyTarget is the host that a client asked a proxy to connect to.
	ProxyTarget
)

// DNSStatus classifies the response code of a DNS query.
type DNSStatus uint8

// The statuses. Their values are stored.
const (
	// DNSUnknown covers a missing response and all other codes.
	DNSUnknown DNSStatus = iota
	DNSNoError
	DNSNotFound
)

// Window returns the window of the event's time.
func (e *NameEvent) Window() Window { return WindowAt(e.Time) }

// SwapEndpoints exchanges the client and the server.
func (e *NameEvent) SwapEndpoints() {
	e.Client, e.Server = e.Server, e.Client
	e.ClientPort, e.ServerPort = e.ServerPort, e.ClientPort
}

// ScopedHost returns addr as a host in the event's scope.
func (e *NameEvent) ScopedHost(addr Addr) Host {
	if addr.IsPublic() {
		return Host{Addr: addr}
	}
	return Host{addr, e.Scope}
}

// PackNameRecords splits records into pointer-free events and their newline-terminated names.
func PackNameRecords(records []NameRecord) (events []NameEvent, text []byte) {
	events = make([]NameEvent, len(records))
	for i := range records {
		events[i] = records[i].NameEvent
		events[i].Line = 0
		text = append(text, records[i].Name...)
		text = append(text, '\n')
	}
	return events, text
}

// UnpackNameRecords is the inverse of [PackNameRecords].
func UnpackNameRecords(events []NameEvent, text []byte) ([]NameRecord, error) {
	records := make([]NameRecord, len(events))
	remainingText := string(text)
	for i := range records {
		name, rest, isFound := strings.Cut(remainingText, "\n")
		if !isFound {
			return nil, fmt.Errorf("%d names for %d name records", i, len(events))
		}
		records[i] = NameRecord{events[i], name}
		remainingText = rest
	}
	return records, nil
}
