package cli_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
)

// startOIDCProvider returns the URL of a provider that signs everyone in as one member of the group security.
func startOIDCProvider(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	metadata := &oidctest.Server{
		PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "key", Algorithm: oidc.ES256}}, Algorithms: []string{oidc.ES256},
	}
	mux := http.NewServeMux()
	mux.Handle("/", metadata)
	mux.HandleFunc("/auth", func(w http.ResponseWriter, r *http.Request) {
		// The code carries the nonce to the token endpoint.
		parameters := url.Values{"state": {r.FormValue("state")}, "code": {r.FormValue("nonce")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+parameters.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		claims := fmt.Sprintf(`{"iss":"http://%s","aud":"flowsieve","sub":"1","exp":%d,"nonce":%q,"email":"a@example.com","groups":["security"]}`,
			r.Host, time.Now().Add(time.Hour).Unix(), r.FormValue("code"))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"unused","id_token":%q}`, oidctest.SignIDToken(key, "key", oidc.ES256, claims))
	})
	provider := httptest.NewServer(mux)
	t.Cleanup(provider.Close)
	metadata.SetIssuer(provider.URL)
	return provider.URL
}

func TestOIDCSignInAndRevocationInBrowser(t *testing.T) {
	tab := openBrowser(t)
	dataDir := t.TempDir()
	process := startServe(t, dataDir, "--oidc-issuer", startOIDCProvider(t), "--oidc-client-id", "flowsieve", "--oidc-role", "security=analyst")
	tab.runActions(chromedp.Navigate(process.waitForURL() + "/suppressions"))
	tab.clickElement("#sso")
	tab.waitForText("#user", "oidc:a@example.com · analyst")
	tab.waitUntil(`location.pathname === "/suppressions"`)
	tab.waitForText("#connection", "Live")

	mustRunCommand(t, "user", "revoke", "oidc:a@example.com", "--data", dataDir)
	tab.waitForText("dialog[open]", "Your session has ended")
}
