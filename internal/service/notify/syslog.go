package notify

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/flowsieve/flowsieve/internal/finding"
)

const (
	// syslogFacility is local0.
	syslogFacility = 16
	// maxTextBytes keeps a text message, with its header, within the 2,048 bytes that RFC 5424
	// recommends that every receiver accept.
	maxTextBytes     = 1700
	maxTextFactBytes = 300
	syslogBatchSize  = 64
	// syslogCloseTimeout is how long the receiver has to close its side, or to reset the connection.
	syslogCloseTimeout = 2 * time.Second
	// syslogTimeLayout has the six fractional digits that RFC 5424 allows.
	syslogTimeLayout = "2006-01-02T15:04:05.000000Z07:00"
)

var (
	syslogDefaultPorts = map[string]string{"udp": "514", "tcp": "514", "tls": "6514"}
	syslogSeverities   = map[finding.Severity]int{finding.Low: 5, finding.Medium: 4, finding.High: 3, finding.Critical: 2}
	syslogHostPattern  = regexp.MustCompile(`^[!-~]{1,255}$`)
)

// syslogSender sends RFC 5424 messages: one per datagram over UDP (RFC 5426), and with octet
// counting over TCP (RFC 6587) and TLS (RFC 5425). It connects for every batch, because a write
// to an idle connection that the receiver has closed succeeds and is lost.
type syslogSender struct {
	transport, address string
	hostname           string
}

func newSyslogSender(rawURL string) (*syslogSender, error) {
	target, err := url.Parse(rawURL)
	if err != nil || syslogDefaultPorts[target.Scheme] == "" || target.Hostname() == "" || target.User != nil || len(target.Path) > 1 {
		return nil, errors.New("syslog is not of the form udp://HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT")
	}
	sender := &syslogSender{transport: target.Scheme, address: target.Host, hostname: "-"}
	if target.Port() == "" {
		sender.address = net.JoinHostPort(target.Hostname(), syslogDefaultPorts[target.Scheme])
	}
	if hostname, err := os.Hostname(); err == nil && syslogHostPattern.MatchString(hostname) {
		sender.hostname = hostname
	}
	return sender, nil
}

func (s *syslogSender) batchSize() int { return syslogBatchSize }

func (s *syslogSender) formatFrame(item message) string {
	text := string(item.body)
	if utf8.RuneCountInString(text) < len(text) {
		text = "\ufeff" + text // RFC 5424 marks UTF-8 with a byte order mark
	}
	priority := syslogFacility*8 + syslogSeverities[item.event.severity()]
	line := fmt.Sprintf("<%d>1 %s %s flowsieve - %s - %s", priority, item.event.Time.Format(syslogTimeLayout), s.hostname, item.event.Type, text)
	if s.transport == "udp" {
		return line
	}
	return fmt.Sprintf("%d %s", len(line), line)
}

func (s *syslogSender) dial(ctx context.Context) (net.Conn, error) {
	if s.transport == "tls" {
		return new(tls.Dialer).DialContext(ctx, "tcp", s.address)
	}
	return new(net.Dialer).DialContext(ctx, s.transport, s.address)
}

func (s *syslogSender) send(ctx context.Context, messages []message) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	connection, err := s.dial(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	context.AfterFunc(ctx, func() { _ = connection.Close() }) // interrupts a blocked write
	for _, item := range messages {
		if _, err := io.WriteString(connection, s.formatFrame(item)); err != nil {
			return err
		}
	}
	stream, isStream := connection.(interface{ CloseWrite() error })
	if !isStream {
		return nil
	}
	err = errors.Join(stream.CloseWrite(), connection.SetReadDeadline(time.Now().Add(syslogCloseTimeout)))
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, connection)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}

// encodeText returns an event as key="value" pairs. It omits those that exceed maxTextBytes.
func encodeText(event *Event, _ Options) ([]byte, error) {
	description := buildContent(event)
	pairs := []fact{
		{"id", event.ID}, {"severity", event.severity().String()}, {"url", event.URL},
		{"title", description.title}, {"summary", description.summary},
	}
	var line []byte
	for _, pair := range append(pairs, description.facts...) {
		extendedBytes := fmt.Appendf(line, " %s=%q", strings.ToLower(pair.name), truncateBytes(pair.value, maxTextFactBytes))
		if pair.value != "" && len(extendedBytes) <= maxTextBytes {
			line = extendedBytes
		}
	}
	return line[1:], nil
}
