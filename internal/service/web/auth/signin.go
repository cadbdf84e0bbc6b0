package auth

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// URL paths that start and end a session.
const (
	SignInPath  = "/login"
	SignOutPath = "/logout"
)

const (
	// DefaultSessionTTL is the default of [Options.SessionTTL].
	DefaultSessionTTL = 7 * 24 * time.Hour
	// signInCodeTTL is short because the sign-in link remains in the terminal's scrollback.
	signInCodeTTL = 15 * time.Minute
)

// RegisterRoutes registers the sign-in and sign-out handlers on mux.
func (a *Authenticator) RegisterRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET "+SignInPath, a.handleSignInLink)
	mux.HandleFunc("POST "+SignInPath, a.handleSignIn)
	mux.HandleFunc("POST "+SignOutPath, a.handleSignOut)
	if a.options.OIDC.Issuer != "" {
		mux.HandleFunc("GET "+oidcStartPath, a.handleOIDCStart)
		mux.HandleFunc("GET "+oidcCallbackPath, a.handleOIDCCallback)
	}
}

// NewSignInPath returns a URL path with a single-use code that starts a session of the
// built-in administrator without revealing the token.
func (a *Authenticator) NewSignInPath() string {
	return SignInPath + "?code=" + a.signInCodes.issueSecret(store.BuiltinAdmin().ID, min(signInCodeTTL, a.options.SessionTTL))
}

func (a *Authenticator) handleSignInLink(w http.ResponseWriter, r *http.Request) {
	switch code := r.URL.Query().Get("code"); {
	case a.signInCodes.consumeSecret(code):
		a.startSession(w, r, store.BuiltinAdmin(), a.options.SessionTTL, "/")
	case a.IsAuthenticated(r):
		http.Redirect(w, r, "/", http.StatusSeeOther)
	case code == "":
		a.promptForToken(w, "/", "")
	default:
		a.promptForToken(w, "/", "The sign-in link was already used or has expired. Sign in with the token.")
	}
}

func (a *Authenticator) handleSignIn(w http.ResponseWriter, r *http.Request) {
	redirectPath := sanitizeRedirectPath(r.PostFormValue("next"))
	user, err := a.findUserByToken(r.Context(), r.PostFormValue("token"))
	switch {
	case errors.Is(err, store.ErrNotFound):
		a.promptForToken(w, redirectPath, "The token is invalid.")
	case err != nil:
		a.writeStoreError(w, r, err)
	default:
		a.startSession(w, r, user, a.options.SessionTTL, redirectPath)
	}
}

func (a *Authenticator) promptForToken(w http.ResponseWriter, redirectPath, errorMessage string) {
	setChallengeHeader(w)
	a.options.WriteSignInForm(w, redirectPath, errorMessage)
}

func (a *Authenticator) startSession(w http.ResponseWriter, r *http.Request, user store.User, ttl time.Duration, redirectPath string) {
	a.setCookie(w, r, a.options.CookieName, a.sessions.issueSecret(user.ID, ttl), ttl)
	w.Header().Set("Location", redirectPath)
	w.WriteHeader(http.StatusSeeOther)
}

func (a *Authenticator) handleSignOut(w http.ResponseWriter, r *http.Request) {
	if cookie, err := r.Cookie(a.options.CookieName); err == nil {
		a.sessions.consumeSecret(cookie.Value)
	}
	a.deleteCookie(w, r, a.options.CookieName)
	http.Redirect(w, r, SignInPath, http.StatusSeeOther)
}

// setCookie sets a cookie that expires after ttl. It uses SameSite=Lax, so that links in notifications do not
// require a new sign-in.
func (a *Authenticator) setCookie(w http.ResponseWriter, r *http.Request, name, value string, ttl time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(ttl.Seconds()), HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   a.isHTTPS(r),
	})
}

func (a *Authenticator) deleteCookie(w http.ResponseWriter, r *http.Request, name string) {
	a.setCookie(w, r, name, "", -time.Second)
}

// isHTTPS reports whether the browser sent r over TLS, to this server or to a proxy.
func (a *Authenticator) isHTTPS(r *http.Request) bool {
	return r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:") || strings.EqualFold(a.options.PublicURL, "https://"+r.Host)
}

// sanitizeRedirectPath returns target if it is a path on this server, and "/" if a browser could
// resolve it to another origin.
func sanitizeRedirectPath(target string) string {
	if _, err := url.Parse(target); err != nil || !strings.HasPrefix(target, "/") ||
		strings.HasPrefix(target, "//") || strings.Contains(target, `\`) {
		return "/"
	}
	return target
}
