package transport

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
)

func allLoopback(hosts []string) bool {
	return !slices.ContainsFunc(hosts, func(host string) bool { return !configfile.IsLoopback(host) })
}

// buildTLSConfig accepts pinnedCertificate from any host. Any other certificate must be issued
// by a trusted authority for one of hosts.
func (e Endpoint) buildTLSConfig(hosts []string, pinnedCertificate []byte) (*tls.Config, error) {
	var roots *x509.CertPool
	if e.CAFile != "" {
		data, err := os.ReadFile(e.CAFile)
		if err != nil {
			return nil, err
		}
		roots = x509.NewCertPool()
		if !roots.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s contains no PEM certificate", e.CAFile)
		}
	}
	verify := func(state tls.ConnectionState) (err error) {
		leaf := state.PeerCertificates[0]
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		if bytes.Equal(leaf.Raw, pinnedCertificate) {
			return nil
		}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		for _, options.DNSName = range hosts {
			_, err = leaf.Verify(options)
			if err == nil {
				return nil
			}
		}
		return fmt.Errorf(
			"broker certificate is neither pinned in the credentials nor signed by a trusted authority (--nats-ca): %w",
			err,
		)
	}
	// InsecureSkipVerify disables only the standard verification, which verify replaces.
	return &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: verify}, nil
}

// optionalTLSDialer upgrades to TLS if the server's INFO line offers it. The NATS client alone
// cannot: with a TLS configuration, it requires TLS.
type optionalTLSDialer struct{ config *tls.Config }

func (optionalTLSDialer) SkipTLSHandshake() bool { return true }

func (d optionalTLSDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, requestTimeout)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(requestTimeout)) // the NATS client sets its own deadline next
	infoLine, err := bufio.NewReaderSize(conn, 64<<10).ReadSlice('\n')
	var serverInfo struct {
		Required  bool `json:"tls_required"`
		Available bool `json:"tls_available"`
	}
	hasInfo := err == nil && json.Unmarshal(bytes.TrimPrefix(infoLine, []byte("INFO")), &serverInfo) == nil
	if hasInfo && (serverInfo.Required || serverInfo.Available) {
		tlsConn := tls.Client(conn, d.config)
		conn = tlsConn
		err = tlsConn.Handshake()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return replayConn{conn, io.MultiReader(bytes.NewReader(infoLine), conn)}, nil
}

// replayConn replays the INFO line before reading from the connection.
type replayConn struct {
	net.Conn
	reader io.Reader
}

func (c replayConn) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }
