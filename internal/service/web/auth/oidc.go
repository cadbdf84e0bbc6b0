package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	oidcStartPath    = "/login/oidc"
	oidcCallbackPath = "/login/oidc/callback"

	// oidcSessionTTL bounds how long a user keeps a role that the provider has withdrawn.
	oidcSessionTTL = 12 * time.Hour
	// oidcAttemptTTL is the time that a user has to sign in at the provider.
	oidcAttemptTTL  = 10 * time.Minute
	providerTimeout = 20 * time.Second
	// maxRedirectPathBytes keeps the escaped path within the 4,096 bytes of a cookie.
	maxRedirectPathBytes = 1200
)

// FormatOIDCStartURL returns the URL that signs in through the provider and then redirects to
// redirectPath, or "" if OIDC is disabled. It is absolute, because the attempt's cookie must be
// set for the host of the callback.
func (a *Authenticator) FormatOIDCStartURL(redirectPath string) string {
	if a.options.OIDC.Issuer == "" {
		return ""
	}
	return a.options.PublicURL + oidcStartPath + "?next=" + url.QueryEscape(redirectPath)
}

// discoverProvider caches the provider's metadata. It runs on first use, so that an outage of
// the provider does not prevent startup.
func (a *Authenticator) discoverProvider(ctx context.Context) (*oidc.Provider, error) {
	if provider := a.provider.Load(); provider != nil {
		return provider, nil
	}
	provider, err := oidc.NewProvider(ctx, a.options.OIDC.Issuer)
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	a.provider.Store(provider)
	return provider, nil
}

func newProviderContext(r *http.Request) context.Context {
	return oidc.ClientContext(r.Context(), &http.Client{Timeout: providerTimeout})
}

func (a *Authenticator) newOAuthConfig(provider *oidc.Provider) *oauth2.Config {
	return &oauth2.Config{
		ClientID: a.options.OIDC.ClientID, ClientSecret: a.options.OIDC.ClientSecret, Endpoint: provider.Endpoint(),
		RedirectURL: a.options.PublicURL + oidcCallbackPath, Scopes: append([]string{oidc.ScopeOpenID}, a.options.OIDC.Scopes...),
	}
}

func (a *Authenticator) attemptCookieName() string { return a.options.CookieName + "-oidc" }

// handleOIDCStart redirects to the provider. The attempt's secrets are kept in a cookie, which
// binds them to the browser and lets anonymous requests allocate nothing on the server.
func (a *Authenticator) handleOIDCStart(w http.ResponseWriter, r *http.Request) {
	redirectPath := sanitizeRedirectPath(r.URL.Query().Get("next"))
	if len(redirectPath) > maxRedirectPathBytes {
		redirectPath = "/"
	}
	provider, err := a.discoverProvider(newProviderContext(r))
	if err != nil {
		a.rejectOIDCSignIn(w, redirectPath, err)
		return
	}
	state := rand.Text()
	nonce := rand.Text()
	verifier := oauth2.GenerateVerifier()
	attempt := url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}, "next": {redirectPath}}
	a.setCookie(w, r, a.attemptCookieName(), attempt.Encode(), oidcAttemptTTL)
	target := a.newOAuthConfig(provider).AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier))
	http.Redirect(w, r, target, http.StatusSeeOther)
}

func (a *Authenticator) handleOIDCCallback(w http.ResponseWriter, r *http.Request) {
	var attempt url.Values
	if cookie, err := r.Cookie(a.attemptCookieName()); err == nil {
		attempt, _ = url.ParseQuery(cookie.Value) // a malformed cookie fails the checks below
	}
	state := attempt.Get("state")
	if state == "" || hashSecret(state) != hashSecret(r.URL.Query().Get("state")) {
		a.promptForToken(w, "/", "The sign-in has expired, or was started in another browser. Try again.")
		return
	}
	a.deleteCookie(w, r, a.attemptCookieName())
	redirectPath := sanitizeRedirectPath(attempt.Get("next"))
	idToken, err := a.exchangeCode(r, attempt)
	if err != nil {
		a.rejectOIDCSignIn(w, redirectPath, err)
		return
	}
	user, err := a.saveOIDCUser(r.Context(), idToken)
	switch {
	case err != nil:
		a.rejectOIDCSignIn(w, redirectPath, err)
	case user.Role == "":
		a.options.Log.Warn("OIDC sign-in denied: no --oidc-role matches", "user", user.Name, "claim", a.options.OIDC.RoleClaim)
		a.options.WriteError(w, r, http.StatusForbidden, "your account has no role in flowsieve: ask an administrator")
	default:
		a.startSession(w, r, user, min(oidcSessionTTL, a.options.SessionTTL), redirectPath)
	}
}

// rejectOIDCSignIn logs cause instead of sending it, because the client is not authenticated.
func (a *Authenticator) rejectOIDCSignIn(w http.ResponseWriter, redirectPath string, cause error) {
	a.options.Log.Warn("OIDC sign-in failed", "error", cause)
	a.promptForToken(w, redirectPath, "Single sign-on failed. The server's log has the cause.")
}

// exchangeCode redeems the authorization code in r, and returns the verified ID token.
func (a *Authenticator) exchangeCode(r *http.Request, attempt url.Values) (*oidc.IDToken, error) {
	parameters := r.URL.Query()
	if parameters.Has("error") {
		return nil, fmt.Errorf("the provider returned %.60q: %.300q", parameters.Get("error"), parameters.Get("error_description"))
	}
	ctx := newProviderContext(r)
	provider, err := a.discoverProvider(ctx)
	if err != nil {
		return nil, err
	}
	token, err := a.newOAuthConfig(provider).Exchange(ctx, parameters.Get("code"), oauth2.VerifierOption(attempt.Get("verifier")))
	if err != nil {
		return nil, fmt.Errorf("redeeming the code: %w", err)
	}
	rawIDToken, _ := token.Extra("id_token").(string)
	idToken, err := provider.Verifier(&oidc.Config{ClientID: a.options.OIDC.ClientID}).Verify(ctx, rawIDToken)
	switch {
	case err != nil:
		return nil, fmt.Errorf("verifying the ID token: %w", err)
	case idToken.Nonce == "" || idToken.Nonce != attempt.Get("nonce"):
		return nil, errors.New("the ID token's nonce differs from that of the request")
	case idToken.Subject == "":
		return nil, errors.New("the ID token has no subject")
	}
	return idToken, nil
}

// saveOIDCUser stores and returns the user of idToken. Its Role is "" if no mapping matches.
func (a *Authenticator) saveOIDCUser(ctx context.Context, idToken *oidc.IDToken) (store.User, error) {
	var claims map[string]any
	if err := idToken.Claims(&claims); err != nil {
		return store.User{}, err
	}
	if fmt.Sprint(claims["email_verified"]) == "false" { // some providers send a string
		delete(claims, "email")
	}
	claimedName, _ := claims[a.options.OIDC.NameClaim].(string)
	name := "oidc:" + textfmt.EscapeNonPrintable(cmp.Or(strings.ToLower(claimedName), idToken.Subject))
	ctx = store.WithActor(ctx, store.Actor{User: name})
	return a.options.Users.PutOIDCUser(ctx, idToken.Issuer+" "+idToken.Subject, name, a.options.OIDC.findRole(claims))
}
