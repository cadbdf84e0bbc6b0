package server

import (
	"crypto/tls"
	"fmt"
	"os"
	"sync"
	"time"
)

// certificateLoader reloads a PEM certificate and key when the certificate file changes, so that
// a renewal needs no restart.
type certificateLoader struct {
	certFile, keyFile string

	mu      sync.Mutex
	keyPair *tls.Certificate
	modTime time.Time
}

func loadCertificate(certFile, keyFile string) (*certificateLoader, error) {
	loader := &certificateLoader{certFile: certFile, keyFile: keyFile}
	if err := loader.reload(); err != nil {
		return nil, fmt.Errorf("loading the TLS certificate: %w", err)
	}
	return loader, nil
}

func (l *certificateLoader) reload() error {
	info, err := os.Stat(l.certFile)
	if err != nil || info.ModTime().Equal(l.modTime) {
		return err
	}
	keyPair, err := tls.LoadX509KeyPair(l.certFile, l.keyFile)
	if err == nil {
		l.keyPair = &keyPair
		l.modTime = info.ModTime()
	}
	return err
}

// getCertificate returns the latest key pair that loaded successfully. During a renewal the two
// files can mismatch, so a reload error is ignored.
func (l *certificateLoader) getCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.reload()
	return l.keyPair, nil
}

// isValidForHost reports whether the certificate is valid for host.
func (l *certificateLoader) isValidForHost(host string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keyPair.Leaf.VerifyHostname(host) == nil
}
