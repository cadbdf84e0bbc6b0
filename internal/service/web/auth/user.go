package auth

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// recheckInterval is how often the credentials of a running request are checked again. Another
// process revokes users, so there is no signal to wait for.
const recheckInterval = 250 * time.Millisecond

// Users is the user store. A lookup returns [store.ErrNotFound] for an unknown or revoked user.
type Users interface {
	GetUser(ctx context.Context, id int64) (store.User, error)
	GetUserByToken(ctx context.Context, token string) (store.User, error)
	PutOIDCUser(ctx context.Context, identity, name string, role store.Role) (store.User, error)
}

type userKey struct{}

// GetUser returns the user of a request that passed [Authenticator.RequireAuth].
func GetUser(r *http.Request) store.User {
	user, _ := r.Context().Value(userKey{}).(store.User)
	return user
}

// RequireAuth passes only authenticated requests to next, and cancels them when their
// credentials expire or are revoked. An unauthenticated browser gets the sign-in form, which
// redirects to the requested page.
func (a *Authenticator) RequireAuth(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, err := a.authenticate(r)
		switch {
		case err == nil:
			ctx, cancel := context.WithCancel(context.WithValue(r.Context(), userKey{}, user))
			defer cancel()
			go a.cancelWhenRevoked(r.Clone(ctx), cancel)
			next.ServeHTTP(w, r.WithContext(ctx))
		case !errors.Is(err, store.ErrNotFound):
			a.writeStoreError(w, r, err)
		case r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html"):
			a.promptForToken(w, r.URL.RequestURI(), "")
		default:
			setChallengeHeader(w)
			a.options.WriteError(w, r, http.StatusUnauthorized, "authentication required: send the header Authorization: Bearer TOKEN")
		}
	})
}

func (a *Authenticator) cancelWhenRevoked(r *http.Request, cancel context.CancelFunc) {
	defer cancel()
	for wait.Sleep(r.Context(), recheckInterval) {
		if !a.IsAuthenticated(r) {
			return
		}
	}
}

// writeStoreError logs err instead of sending it, because the client is not authenticated.
func (a *Authenticator) writeStoreError(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		a.options.Log.Error("user lookup failed", "error", err)
	}
	a.options.WriteError(w, r, http.StatusInternalServerError, "the user store is unavailable")
}

func setChallengeHeader(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="flowsieve"`)
}

// IsAuthenticated reports whether r has a valid bearer token or session cookie.
func (a *Authenticator) IsAuthenticated(r *http.Request) bool {
	_, err := a.authenticate(r)
	return err == nil
}

// authenticate returns the user of r's bearer token or else of its session, or [store.ErrNotFound].
func (a *Authenticator) authenticate(r *http.Request) (store.User, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		// A proxy may add a bearer token of its own to a request that has a session.
		user, err := a.findUserByToken(r.Context(), token)
		if !errors.Is(err, store.ErrNotFound) {
			return user, err
		}
	}
	cookie, err := r.Cookie(a.options.CookieName)
	if err != nil {
		return store.User{}, store.ErrNotFound
	}
	userID, isValid := a.sessions.findUserID(cookie.Value)
	switch {
	case !isValid:
		return store.User{}, store.ErrNotFound
	case userID == store.BuiltinAdmin().ID:
		return store.BuiltinAdmin(), nil
	}
	return a.options.Users.GetUser(r.Context(), userID)
}

func (a *Authenticator) findUserByToken(ctx context.Context, token string) (store.User, error) {
	token = strings.TrimSpace(token)
	if token == "" {
		return store.User{}, store.ErrNotFound
	}
	actualHash := hashSecret(token)
	if subtle.ConstantTimeCompare(actualHash[:], a.tokenHash[:]) == 1 {
		return store.BuiltinAdmin(), nil
	}
	return a.options.Users.GetUserByToken(ctx, token)
}
