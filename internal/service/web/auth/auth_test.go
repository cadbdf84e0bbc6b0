package auth

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

const testToken = "the-right-token"

// fixture is an Authenticator around a handler that reads the request body.
type fixture struct {
	*Authenticator
	handler http.Handler
}

// singleUserStore holds at most one user, who has no token.
type singleUserStore struct{ user store.User }

func (s *singleUserStore) GetUser(context.Context, int64) (store.User, error) { return s.user, nil }

func (*singleUserStore) GetUserByToken(context.Context, string) (store.User, error) {
	return store.User{}, store.ErrNotFound
}

func (s *singleUserStore) PutOIDCUser(_ context.Context, _, name string, role store.Role) (store.User, error) {
	s.user = store.User{ID: 1, Name: name, Role: role}
	return s.user, nil
}

func newFixture() *fixture { return newFixtureWithOIDC(OIDCSettings{}) }

func newFixtureWithOIDC(settings OIDCSettings) *fixture {
	server := new(fixture)
	server.Authenticator = New(Options{
		Token: testToken, CookieName: "session", Users: new(singleUserStore), OIDC: settings, PublicURL: "https://localhost:8480",
		IsAllowedHost: func(host string) bool { return host == "localhost" || host == "::1" },
		WriteError:    func(w http.ResponseWriter, _ *http.Request, status int, reason string) { http.Error(w, reason, status) },
		WriteSignInForm: func(w http.ResponseWriter, next, errorMessage string) {
			http.Error(w, fmt.Sprintf("form for %s: %s", next, errorMessage), http.StatusUnauthorized)
		},
	})
	mux := http.NewServeMux()
	server.RegisterRoutes(mux)
	mux.Handle("/", server.RequireAuth(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	})))
	server.handler = server.ValidateRequests(mux)
	return server
}

// sendRequest serves a request such as "GET /x", with headers such as "Accept: text/html".
func (f *fixture) sendRequest(requestLine, body string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(requestLine, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	r.Host = cmp.Or(r.Header.Get("Host"), "localhost:8480")
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

func extractCookie(t *testing.T, w *httptest.ResponseRecorder) string {
	t.Helper()
	cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie"))
	if err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(cookie.Value, testToken) {
		t.Fatalf("unexpected cookie %v or error %v", cookie, err)
	}
	return "Cookie: session=" + cookie.Value
}

func TestAccessControl(t *testing.T) {
	const bearer = "Authorization: Bearer " + testToken
	for name, testCase := range map[string]struct {
		requestLine    string
		headers        []string
		expectedStatus int
	}{
		"the token":               {"GET /", []string{bearer}, 200},
		"a lower-case scheme":     {"GET /", []string{"Authorization: bearer  " + testToken}, 200},
		"nothing":                 {"GET /", nil, 401},
		"an empty token":          {"GET /", []string{"Authorization: Bearer "}, 401},
		"part of the token":       {"GET /", []string{"Authorization: Bearer the-right"}, 401},
		"the token in the URL":    {"GET /?token=" + testToken, nil, 401},
		"the token as a cookie":   {"GET /", []string{"Cookie: session=" + testToken}, 401},
		"another spelling":        {"GET /", []string{bearer, "Host: LocalHost."}, 200},
		"IPv6":                    {"GET /", []string{bearer, "Host: [::1]:8480"}, 200},
		"a foreign host":          {"GET /", []string{bearer, "Host: localhost.example.com"}, 403},
		"its own page":            {"POST /", []string{bearer, "Sec-Fetch-Site: same-origin"}, 200},
		"its own origin":          {"POST /", []string{bearer, "Origin: http://localhost:8480"}, 200},
		"another site's write":    {"POST /", []string{bearer, "Origin: https://example.com"}, 403},
		"another site's read":     {"GET /", []string{bearer, "Origin: https://example.com"}, 403},
		"another site's form":     {"POST /", []string{bearer, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}, 403},
		"another site's frame":    {"GET /", []string{bearer, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: iframe"}, 403},
		"another port's page":     {"DELETE /", []string{bearer, "Sec-Fetch-Site: same-site"}, 403},
		"another site's sign-out": {"POST /logout", []string{"Sec-Fetch-Site: cross-site"}, 403},
		"a followed link":         {"GET /", []string{bearer, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}, 200},
	} {
		w := newFixture().sendRequest(testCase.requestLine, "", testCase.headers...)
		if w.Code != testCase.expectedStatus || w.Header().Get("Content-Security-Policy") != contentSecurityPolicy {
			t.Errorf("%s: status %d, expected %d; headers %v", name, w.Code, testCase.expectedStatus, w.Header())
		}
	}
	w := newFixture().sendRequest("POST /", strings.Repeat("x", maxBodyBytes+1), bearer)
	if w.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("oversized body: status %d, expected 413", w.Code)
	}
}

func TestSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newFixture()
		w := server.sendRequest("GET /incidents?kind=flood", "", "Accept: text/html")
		if !strings.HasPrefix(w.Body.String(), "form for /incidents?kind=flood") {
			t.Errorf("unauthenticated request: body = %q, expected the sign-in form", w.Body)
		}
		w = server.sendRequest("POST /login", "token=wrong")
		if w.Code != http.StatusUnauthorized || w.Header().Get("Set-Cookie") != "" {
			t.Errorf("invalid token: status %d, headers %v; expected 401 and no cookie", w.Code, w.Header())
		}
		w = server.sendRequest("POST /login", "next=/model&token="+testToken)
		if w.Header().Get("Location") != "/model" {
			t.Errorf("redirect to %q, expected /model", w.Header().Get("Location"))
		}
		signedOutCookie := extractCookie(t, w)
		activeCookie := extractCookie(t, server.sendRequest("POST /login", "token="+testToken))
		assertStatus := func(description, cookie string, status int) {
			t.Helper()
			if w := server.sendRequest("GET /", "", cookie); w.Code != status {
				t.Errorf("%s: unexpected status %d", description, w.Code)
			}
		}
		assertStatus("signed in", signedOutCookie, 200)
		server.sendRequest("POST /logout", "", signedOutCookie)
		assertStatus("signed out", signedOutCookie, 401)
		assertStatus("another session", activeCookie, 200)
		time.Sleep(DefaultSessionTTL - time.Second)
		assertStatus("about to expire", activeCookie, 200)
		time.Sleep(time.Second)
		assertStatus("expired", activeCookie, 401)
	})
}

func TestSignInLinkIsSingleUseAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newFixture()
		usedLink := server.NewSignInPath()
		expiredLink := server.NewSignInPath()
		w := server.sendRequest("GET /", "", extractCookie(t, server.sendRequest("GET "+usedLink, "")))
		if w.Code != http.StatusOK {
			t.Errorf("after the sign-in link: status %d, expected 200", w.Code)
		}
		reusedResponse := server.sendRequest("GET "+usedLink, "")
		time.Sleep(signInCodeTTL)
		expiredResponse := server.sendRequest("GET "+expiredLink, "")
		if reusedResponse.Code != http.StatusUnauthorized || expiredResponse.Code != http.StatusUnauthorized {
			t.Errorf("reused link: status %d; expired link: status %d; expected 401 for both",
				reusedResponse.Code, expiredResponse.Code)
		}
	})
}

func TestOldestSecretOfSameUserIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sessions := secretStore{now: time.Now}
		secrets := []string{sessions.issueSecret(2, time.Hour)}
		for range maxSecretCount + 1 {
			time.Sleep(time.Second)
			secrets = append(secrets, sessions.issueSecret(1, time.Hour))
		}
		for i, secret := range secrets {
			if _, isValid := sessions.findUserID(secret); isValid != (i != 1) {
				t.Errorf("secret %d: isValid = %t, expected only secret 1 to be evicted", i, isValid)
			}
		}
	})
}

func FuzzSanitizeRedirectPath(f *testing.F) {
	for _, seed := range []string{
		"/incidents?q=a", "//example.com", `/\example.com`, "/\t/example.com", "https://example.com", "", "/#\n",
	} {
		f.Add(seed)
	}
	base := &url.URL{Scheme: "http", Host: "localhost"}
	// Browsers remove tabs and newlines from URLs, and treat a backslash as a slash.
	browserNormalizer := strings.NewReplacer("\t", "", "\r", "", "\n", "", `\`, "/")
	f.Fuzz(func(t *testing.T, target string) {
		if actual, err := base.Parse(browserNormalizer.Replace(sanitizeRedirectPath(target))); err != nil ||
			actual.Host != base.Host {
			t.Errorf("%q resolves to %v, %v; expected the same host", target, actual, err)
		}
	})
}
