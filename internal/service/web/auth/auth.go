// Package auth authenticates requests to the console and the API.
//
// A request must have an allowed Host header, which prevents DNS rebinding. It must not be
// cross-origin, and it must include a valid bearer token or session cookie.
package auth

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
)

// contentSecurityPolicy allows same-origin resources only. It forbids inline scripts and styles,
// and framing.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// maxBodyBytes is well above the largest valid request, a suppression rule with a long reason.
const maxBodyBytes = 64 << 10

// maxUploadBytes replaces maxBodyBytes for threat lists and rule files.
const maxUploadBytes = 8 << 20

func getBodyLimit(path string) int64 {
	if strings.HasPrefix(path, "/api/v1/indicators") || strings.HasPrefix(path, "/api/v1/rules") {
		return maxUploadBytes
	}
	return maxBodyBytes
}

// Options configures an [Authenticator].
type Options struct {
	// Token is that of the built-in administrator.
	Token string
	Users Users
	OIDC  OIDCSettings
	// PublicURL is the server's URL in a browser, without a trailing slash.
	PublicURL string
	// SessionTTL bounds the lifetime of every session and sign-in link. 0 means [DefaultSessionTTL].
	SessionTTL time.Duration
	// Now and Log may be nil.
	Now func() time.Time
	Log *slog.Logger
	// CookieName is the name of the session cookie. Browsers share cookies across the ports of a
	// host, so it must be unique to the server.
	CookieName string
	// IsAllowedHost reports whether host, as returned by [NormalizeHost], identifies this server.
	IsAllowedHost func(host string) bool
	// WriteError writes the response to a rejected request.
	WriteError func(w http.ResponseWriter, r *http.Request, status int, reason string)
	// WriteSignInForm writes the sign-in form with status 401. The form must post "token" and "next"
	// to [SignInPath]. The errorMessage may be empty.
	WriteSignInForm func(w http.ResponseWriter, next, errorMessage string)
}

// Authenticator provides authentication middleware. It is safe for concurrent use.
type Authenticator struct {
	options               Options
	tokenHash             secretHash
	sessions, signInCodes secretStore
	originProtection      http.CrossOriginProtection
	provider              atomic.Pointer[oidc.Provider]
}

// secretHash is the SHA-256 hash of a secret. Comparing hashes reveals no timing information
// about the secret.
type secretHash [sha256.Size]byte

func hashSecret(secret string) secretHash { return sha256.Sum256([]byte(secret)) }

// New returns an Authenticator with no sessions.
func New(options Options) *Authenticator {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.SessionTTL = cmp.Or(options.SessionTTL, DefaultSessionTTL)
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Authenticator{
		options: options, tokenHash: hashSecret(options.Token),
		sessions: secretStore{now: options.Now}, signInCodes: secretStore{now: options.Now},
	}
}

// ValidateRequests wraps next with the checks for all requests: the Host header, the origin and
// the body size. It also sets the security headers.
func (a *Authenticator) ValidateRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		switch host := NormalizeHost(r.Host); {
		case !a.options.IsAllowedHost(host):
			a.options.WriteError(w, r, http.StatusForbidden,
				fmt.Sprintf("host %.100q is not allowed; if it is a name of this server, add it with --allow-host", host))
		case a.isCrossSite(r):
			a.options.WriteError(w, r, http.StatusForbidden, "cross-origin requests are not allowed")
		default:
			r.Body = http.MaxBytesReader(w, r.Body, getBodyLimit(r.URL.Path))
			next.ServeHTTP(w, r)
		}
	})
}

// NormalizeHost returns the host in a Host header, in lower case and without a port or a
// trailing dot.
func NormalizeHost(header string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: header}).Hostname()), ".")
}

// isCrossSite applies [http.CrossOriginProtection] to all methods, including GET. Top-level
// navigation is exempt, so that external links work.
func (a *Authenticator) isCrossSite(r *http.Request) bool {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return false
	}
	postRequest := *r
	postRequest.Method = http.MethodPost
	return a.originProtection.Check(&postRequest) != nil
}
