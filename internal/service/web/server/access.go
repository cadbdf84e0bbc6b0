package server

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/auth"
)

// routeRoles lists the exceptions to the rule of [findRequiredRole]. Each has the same x-role in
// openapi.yaml.
var routeRoles = map[string]store.Role{
	"POST /api/v1/incidents/{id}/triage":     store.RoleAnalyst,
	"POST /api/v1/suppressions":              store.RoleAnalyst,
	"POST /api/v1/suppressions/preview":      store.RoleAnalyst,
	"POST /api/v1/suppressions/{id}/preview": store.RoleAnalyst,
	"POST /api/v1/suppressions/{id}/replace": store.RoleAnalyst,
	"DELETE /api/v1/suppressions/{id}":       store.RoleAnalyst,
	"POST /api/v1/indicators/preview":        store.RoleAnalyst,
	"POST /api/v1/rules/preview":             store.RoleAnalyst,
}

// findRequiredRole returns the lowest role that may use a route: viewer for GET, and admin for
// any other, so that a new route is safe by default.
func findRequiredRole(pattern string) store.Role {
	if role, isFound := routeRoles[pattern]; isFound {
		return role
	}
	if strings.HasPrefix(pattern, "GET ") {
		return store.RoleViewer
	}
	return store.RoleAdmin
}

// enforceRoles serves an authenticated request from mux if its user has the route's role, and
// attributes its changes to that user.
func enforceRoles(mux *http.ServeMux) http.Handler {
	next := handleUnmatchedRoutes(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user := auth.GetUser(r)
		_, pattern := mux.Handler(r)
		requiredRole := findRequiredRole(pattern)
		if pattern != "" && !user.Role.Includes(requiredRole) {
			writeError(w, r, http.StatusForbidden,
				fmt.Sprintf("this operation requires the role %s, and %s has the role %s", requiredRole, user.Name, user.Role))
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			actor := store.Actor{User: user.Name, Request: r.Method + " " + r.URL.EscapedPath()}
			r = r.WithContext(store.WithActor(r.Context(), actor))
		}
		next.ServeHTTP(w, r)
	})
}
