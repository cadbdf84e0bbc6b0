package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestSettingsValidate(t *testing.T) {
	for _, settings := range []Settings{
		{}, {ListenAddress: "localhost:80"}, {ListenAddress: "[::1]:0"}, {ListenAddress: ":8480", Insecure: true},
		{ListenAddress: "10.0.0.1:443", TLSCert: "c", TLSKey: "k"},
	} {
		if err := settings.Validate(); err != nil {
			t.Errorf("%+v: %v", settings, err)
		}
	}
	for expected, invalidSettings := range map[string][]Settings{
		"not a loopback": {
			{ListenAddress: ":8480"}, {ListenAddress: "0.0.0.0:8480"}, {ListenAddress: "[::]:8480"},
			{ListenAddress: "localhost.example.com:80"},
		},
		"HOST:PORT":  {{ListenAddress: "8480"}, {ListenAddress: "127.0.0.1:99999"}},
		"both":       {{TLSCert: "c"}},
		"not a host": {{AllowedHosts: []string{"https://ids.example.com"}}},
	} {
		for _, settings := range invalidSettings {
			if err := settings.Validate(); err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("%+v: %v", settings, err)
			}
		}
	}
	if _, err := New(Settings{ListenAddress: ":0", Insecure: true}, Options{Token: "short"}); err == nil ||
		!strings.Contains(err.Error(), "16 characters") {
		t.Errorf("short token with a non-loopback address: err = %v, expected a length error", err)
	}
}

func TestLoadOrCreateToken(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	loadToken := func(envValue string) string {
		token, err := LoadOrCreateToken(dir, func(name string) string { return map[string]string{TokenEnvVar: envValue}[name] })
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	if actual := loadToken("given\n"); actual != "given" {
		t.Errorf("token = %q, expected the value of the environment variable", actual)
	}
	if generatedText := loadToken(""); len(generatedText) < minExposedTokenLength || loadToken("") != generatedText {
		t.Errorf("generated token %q is too short or differs from the reloaded token %q", generatedText, loadToken(""))
	}
	if info, err := os.Stat(filepath.Join(dir, TokenFileName)); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestAllowedHosts(t *testing.T) {
	local := &Server{settings: Settings{AllowedHosts: []string{"IDS.example.com:443"}}}
	exposedServer := &Server{settings: Settings{ListenAddress: ":8480"}}
	for host, expected := range map[string][2]bool{
		"localhost": {true, true}, "127.0.0.1": {true, true}, "::1": {true, true},
		"ids.example.com": {true, false}, "192.0.2.7": {false, true}, "example.com": {false, false}, "": {false, false},
	} {
		if actual := [2]bool{local.isAllowedHost(host), exposedServer.isAllowedHost(host)}; actual != expected {
			t.Errorf("%q: %v", host, actual)
		}
	}
}

// writeCertificate writes a self-signed certificate for name, and returns a client that trusts
// only that certificate.
func writeCertificate(t *testing.T, settings Settings, name string, modTime time.Time) *http.Client {
	publicKey, privateKey, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, publicKey, privateKey)
	key, keyErr := x509.MarshalPKCS8PrivateKey(privateKey)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	if err := errors.Join(certErr, keyErr, os.WriteFile(settings.TLSCert, cert, 0o600),
		os.Chtimes(settings.TLSCert, modTime, modTime),
		os.WriteFile(settings.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func TestTLSReloadsRenewedCertificate(t *testing.T) {
	settings := Settings{TLSCert: filepath.Join(t.TempDir(), "cert.pem"), TLSKey: filepath.Join(t.TempDir(), "key.pem")}
	oldClient := writeCertificate(t, settings, "old.test", baseTime)
	server := startServer(t, settings, Options{Service: new(fakeService)})
	signIn := func(client *http.Client, host string) {
		t.Helper()
		r := newRequest(t, server, "GET "+strings.TrimPrefix(server.SignInURL(), server.URL()))
		r.Host = host
		response, err := client.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if cookies := response.Cookies(); len(cookies) != 1 || !cookies[0].Secure {
			t.Errorf("%s: status %d, cookies %v; expected one secure cookie", host, response.StatusCode, cookies)
		}
	}
	signIn(oldClient, "old.test")
	signIn(writeCertificate(t, settings, "new.test", baseTime.Add(time.Hour)), "new.test")
}
