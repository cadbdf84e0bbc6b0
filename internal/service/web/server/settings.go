package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/service/web/auth"
)

// DefaultListenAddress is the default value of [Settings.ListenAddress].
const DefaultListenAddress = "127.0.0.1:8480"

// Settings configures the listener, TLS, the allowed host names and OIDC.
type Settings struct {
	// ListenAddress is HOST:PORT. Port 0 selects a free port.
	ListenAddress string
	// TLSCert and TLSKey are paths of PEM files. They are reloaded when the certificate file
	// changes.
	TLSCert string
	TLSKey  string
	// Insecure allows plain HTTP on a non-loopback address, for use behind a TLS-terminating proxy.
	Insecure bool
	// AllowedHosts lists additional valid Host header values, such as the name of a proxy.
	AllowedHosts []string
	// PublicURL is the console's URL in a browser, if that differs from the listen address.
	PublicURL string
	OIDC      auth.OIDCSettings
	// SessionTTL is the longest duration of a console session. 0 means [auth.DefaultSessionTTL].
	SessionTTL time.Duration
}

// Validate returns an error if the settings are invalid or would send the token unencrypted.
func (s Settings) Validate() error {
	_, port, err := net.SplitHostPort(s.address())
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	switch {
	case err != nil:
		return fmt.Errorf("invalid listen address %q: expected HOST:PORT, such as %s", s.ListenAddress, DefaultListenAddress)
	case s.SessionTTL != 0 && s.SessionTTL < time.Second:
		return fmt.Errorf("--session-timeout is %s, expected at least 1s", s.SessionTTL)
	case (s.TLSCert == "") != (s.TLSKey == ""):
		return errors.New("TLS requires both --tls-cert and --tls-key")
	case !s.isLoopback() && s.TLSCert == "" && !s.Insecure:
		return fmt.Errorf("%s is not a loopback address, so the token would be sent unencrypted: "+
			"set --tls-cert and --tls-key, or --insecure behind a TLS-terminating proxy", s.ListenAddress)
	}
	for _, host := range s.AllowedHosts {
		if host == "" || strings.ContainsAny(host, "/* ") {
			return fmt.Errorf("%q is not a host name such as ids.example.com", host)
		}
	}
	if s.PublicURL != "" && s.publicHost() == "" {
		return fmt.Errorf("--public-url: %q is not a URL without a path, such as https://ids.example.com", s.PublicURL)
	}
	return s.OIDC.Validate()
}

// ConsoleURL returns the base URL at which users reach the console, without a trailing slash.
func (s Settings) ConsoleURL() string {
	_, port, _ := net.SplitHostPort(s.address())
	return s.formatConsoleURL(port)
}

func (s Settings) formatConsoleURL(port string) string {
	return cmp.Or(strings.TrimSuffix(s.PublicURL, "/"), s.formatListenURL(port))
}

func (s Settings) formatListenURL(port string) string {
	scheme := "http://"
	if s.TLSCert != "" {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(cmp.Or(s.host(), "localhost"), port)
}

// publicHost returns the host and port of PublicURL, or "" unless it is an HTTP origin.
func (s Settings) publicHost() string {
	parsedURL, err := url.Parse(s.PublicURL)
	if err != nil || !slices.Contains([]string{"http://" + parsedURL.Host, "https://" + parsedURL.Host}, strings.TrimSuffix(s.PublicURL, "/")) {
		return ""
	}
	return parsedURL.Host
}

func (s Settings) address() string { return cmp.Or(s.ListenAddress, DefaultListenAddress) }

// host returns the host of the listen address, or "" for a wildcard address.
func (s Settings) host() string {
	host, _, _ := net.SplitHostPort(s.address())
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		return ""
	}
	return host
}

func (s Settings) isLoopback() bool { return configfile.IsLoopback(s.host()) }
