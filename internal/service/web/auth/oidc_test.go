package auth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// oidcFixture is an Authenticator with a provider on a loopback address.
type oidcFixture struct {
	*fixture
	t          *testing.T
	provider   *httptest.Server
	signingKey *ecdsa.PrivateKey
	// authorization is the query of the last authorization request. claims override those of a valid ID token.
	authorization url.Values
	claims        map[string]any
}

func generateKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func newOIDCFixture(t *testing.T) *oidcFixture {
	f := &oidcFixture{t: t, signingKey: generateKey(t)}
	metadata := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: f.signingKey.Public(), KeyID: "key", Algorithm: oidc.ES256}},
		Algorithms: []string{oidc.ES256},
	}
	mux := http.NewServeMux()
	mux.Handle("/", metadata)
	mux.HandleFunc("POST /token", f.serveToken)
	f.provider = httptest.NewServer(mux)
	t.Cleanup(f.provider.Close)
	metadata.SetIssuer(f.provider.URL)
	f.fixture = newFixtureWithOIDC(OIDCSettings{
		Issuer: f.provider.URL, ClientID: "client", ClientSecret: "secret", NameClaim: "email", RoleClaim: "groups",
		RoleMappings: []string{"cn=owners=admin", "responders=analyst", "staff=viewer"},
	})
	return f
}

func (f *oidcFixture) serveToken(w http.ResponseWriter, r *http.Request) {
	_, secret, _ := r.BasicAuth()
	challenge := oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier"))
	if secret != "secret" || r.PostFormValue("code") != "the-code" || challenge != f.authorization.Get("code_challenge") ||
		r.PostFormValue("redirect_uri") != "https://localhost:8480/login/oidc/callback" {
		http.Error(w, "invalid_grant", http.StatusBadRequest)
		return
	}
	claims := map[string]any{
		"iss": f.provider.URL, "aud": "client", "sub": "u1", "exp": time.Now().Add(time.Hour).Unix(),
		"nonce": f.authorization.Get("nonce"), "email": "User@example.com", "groups": []string{"staff"},
	}
	maps.Copy(claims, f.claims)
	payload, _ := json.Marshal(claims)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]string{
		"access_token": "unused", "id_token": oidctest.SignIDToken(f.signingKey, "key", oidc.ES256, string(payload)),
	})
}

// startSignIn returns the callback request that the provider would redirect to, and the attempt's cookie.
func (f *oidcFixture) startSignIn() (requestLine, cookie string) {
	w := f.sendRequest("GET "+f.FormatOIDCStartURL("/model?a=b"), "")
	target, err := url.Parse(w.Header().Get("Location"))
	if err != nil || !strings.HasPrefix(target.String(), f.provider.URL+"/auth?") {
		f.t.Fatalf("redirect to %v (%v), expected the provider: %s", target, err, w.Body)
	}
	f.authorization = target.Query()
	attempt := w.Result().Cookies()[0]
	return "GET " + oidcCallbackPath + "?code=the-code&state=" + f.authorization.Get("state"), "Cookie: " + attempt.Name + "=" + attempt.Value
}

func (f *oidcFixture) assertRejected(w *httptest.ResponseRecorder, description string, expectedStatus int) {
	f.t.Helper()
	if w.Code != expectedStatus || len(f.sessions.grants) != 0 {
		f.t.Errorf("%s: status %d and %d sessions, expected %d and none", description, w.Code, len(f.sessions.grants), expectedStatus)
	}
}

func TestOIDCMapsClaimsToUser(t *testing.T) {
	for _, testCase := range []struct {
		claims       map[string]any
		expectedName string
		expectedRole store.Role
	}{
		{nil, "oidc:user@example.com", store.RoleViewer},
		{map[string]any{"groups": "responders"}, "oidc:user@example.com", store.RoleAnalyst},
		{map[string]any{"groups": []any{"staff", map[string]any{}, "cn=owners"}}, "oidc:user@example.com", store.RoleAdmin},
		{map[string]any{"email_verified": false}, "oidc:u1", store.RoleViewer},
	} {
		f := newOIDCFixture(t)
		f.claims = testCase.claims
		requestLine, attemptCookie := f.startSignIn()
		w := f.sendRequest(requestLine, "", attemptCookie)
		if w.Header().Get("Location") != "/model?a=b" {
			t.Fatalf("claims %v: status %d, headers %v", testCase.claims, w.Code, w.Header())
		}
		session := w.Result().Cookies()[1]
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.AddCookie(session)
		user, err := f.authenticate(r)
		if err != nil || user.Name != testCase.expectedName || user.Role != testCase.expectedRole || !session.Secure {
			t.Errorf("claims %v: user %+v, error %v, cookie %v", testCase.claims, user, err, session)
		}
		remainingDuration := time.Until(f.sessions.grants[hashSecret(session.Value)].expiry)
		if remainingDuration > oidcSessionTTL {
			t.Errorf("the session expires after %s, expected at most %s", remainingDuration, oidcSessionTTL)
		}
	}
}

func TestOIDCRejectsInvalidIDTokens(t *testing.T) {
	for description, testCase := range map[string]struct {
		claims         map[string]any
		expectedStatus int
	}{
		"unmapped group":  {map[string]any{"groups": []string{"admin", "Staff"}}, 403},
		"no groups":       {map[string]any{"groups": nil}, 403},
		"different nonce": {map[string]any{"nonce": "other"}, 401},
		"other audience":  {map[string]any{"aud": "other"}, 401},
		"other issuer":    {map[string]any{"iss": "https://other.invalid"}, 401},
		"expired":         {map[string]any{"exp": time.Now().Add(-time.Hour).Unix()}, 401},
		"no subject":      {map[string]any{"sub": ""}, 401},
	} {
		f := newOIDCFixture(t)
		f.claims = testCase.claims
		requestLine, cookie := f.startSignIn()
		f.assertRejected(f.sendRequest(requestLine, "", cookie), description, testCase.expectedStatus)
	}
}

func TestOIDCRejectsInvalidCallbacks(t *testing.T) {
	f := newOIDCFixture(t)
	earlierRequestLine, earlierCookie := f.startSignIn()
	requestLine, cookie := f.startSignIn()
	f.assertRejected(f.sendRequest(requestLine, ""), "no cookie", 401)
	f.assertRejected(f.sendRequest(earlierRequestLine, "", cookie), "state of another attempt", 401)
	f.assertRejected(f.sendRequest(earlierRequestLine, "", earlierCookie), "code of another attempt", 401)
	f.assertRejected(f.sendRequest(requestLine, "", strings.Replace(cookie, "verifier=", "verifier=x", 1)), "wrong PKCE verifier", 401)
	f.assertRejected(f.sendRequest(requestLine+"&error=access_denied", "", cookie), "provider error", 401)
	f.signingKey = generateKey(t)
	f.assertRejected(f.sendRequest(requestLine, "", cookie), "unknown signing key", 401)
}

func TestOIDCSettingsValidation(t *testing.T) {
	for expected, settings := range map[string]OIDCSettings{
		"at least one --oidc-role": {Issuer: "https://id.example.com", ClientID: "c"},
		"not an https URL":         {Issuer: "http://id.example.com", ClientID: "c", RoleMappings: []string{"a=admin"}},
		"not VALUE=ROLE":           {Issuer: "https://id.example.com", ClientID: "c", RoleMappings: []string{"=admin"}},
		"not a role":               {Issuer: "https://id.example.com", ClientID: "c", RoleMappings: []string{"a=root"}},
	} {
		if err := settings.Validate(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error %v, expected %q", err, expected)
		}
	}
}
