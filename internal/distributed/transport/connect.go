package transport

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// Endpoint identifies a broker.
type Endpoint struct {
	// URLs is a comma-separated list of servers.
	URLs string
	// CAFile is a PEM file of certificate authorities to trust instead of the system's.
	CAFile string

	broker *Broker
}

// Endpoint returns an in-process endpoint for b.
func (b *Broker) Endpoint() Endpoint { return Endpoint{broker: b} }

// Validate checks the syntax of e.URLs.
func (e Endpoint) Validate() error {
	_, err := e.parseHosts()
	return err
}

func (e Endpoint) parseHosts() (hosts []string, err error) {
	for address := range strings.SplitSeq(e.URLs, ",") {
		if strings.Contains(address, "@") {
			return nil, errors.New(
				"a NATS URL must not contain a user or password: use the credentials from 'flowsieve sensor add'",
			)
		}
		address = strings.TrimSpace(address)
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		parsedURL, err := url.Parse(address)
		if err != nil || parsedURL.Hostname() == "" || parsedURL.Scheme != "nats" && parsedURL.Scheme != "tls" {
			return nil, fmt.Errorf("%q is not a NATS URL; use nats://HOST:4222", address)
		}
		hosts = append(hosts, parsedURL.Hostname())
	}
	return hosts, nil
}

// connection is a NATS connection that reconnects until it is closed.
type connection struct {
	*nats.Conn
	lastError atomic.Pointer[error]
}

// connect fails only on invalid settings. It retries an unreachable broker in the background.
func connect(endpoint Endpoint, credentials Credentials) (*connection, error) {
	conn := new(connection)
	key, err := credentials.publicKey()
	if err != nil {
		return nil, err
	}
	recordError := func(_ *nats.Conn, err error) {
		if err != nil {
			conn.lastError.Store(&err)
		}
	}
	options := []nats.Option{
		nats.Name(strings.TrimSpace("flowsieve " + credentials.Name)), nats.Nkey(key, credentials.sign),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(time.Second), nats.Timeout(requestTimeout), nats.PingInterval(requestTimeout),
		// Without a reconnect buffer a send fails immediately, so no stale data is sent later.
		nats.ReconnectBufSize(-1),
		nats.ReconnectErrHandler(recordError), nats.DisconnectErrHandler(recordError),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { recordError(nil, err) }),
	}
	if endpoint.broker != nil {
		options = append(options, nats.InProcessServer(endpoint.broker.server))
	} else {
		hosts, err := endpoint.parseHosts()
		if err != nil {
			return nil, err
		}
		tlsConfig, err := endpoint.buildTLSConfig(hosts, credentials.BrokerCertificate)
		if err != nil {
			return nil, err
		}
		if allLoopback(hosts) {
			// A loopback server may lack TLS, so do not follow it to other servers.
			options = append(options, nats.SetCustomDialer(optionalTLSDialer{tlsConfig}), nats.IgnoreDiscoveredServers())
		} else {
			options = append(options, nats.Secure(tlsConfig))
		}
	}
	conn.Conn, err = nats.Connect(endpoint.URLs, options...)
	return conn, err
}

// checkConnected returns nil if c is connected, otherwise the reason why it is not.
func (c *connection) checkConnected() error {
	if c.IsConnected() {
		return nil
	}
	err := nats.ErrDisconnected
	if lastError := c.lastError.Load(); lastError != nil {
		err = *lastError
	}
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return errors.New("the broker rejected the credentials: configure it with the output of 'flowsieve sensor accounts'")
	case errors.Is(err, nats.ErrNkeysNotSupported):
		return errors.New("the broker does not require authentication: configure it with the output of 'flowsieve sensor accounts'")
	case errors.Is(err, nats.ErrSecureConnWanted):
		return errors.New("the broker does not offer TLS, which is required on a non-loopback address")
	}
	return fmt.Errorf("no connection to the broker: %w", err)
}
