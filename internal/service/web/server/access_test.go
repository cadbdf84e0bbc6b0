package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

var pathParameterPattern = regexp.MustCompile(`\{\w+\}`)

func TestEveryOperationAsEveryRole(t *testing.T) {
	service := newFakeService(t, "text", 1)
	server := service.startServer(t)
	tokens := map[string]string{"built-in": testToken, "unknown": "not-a-token"}
	err := service.database.Update(t.Context(), func(tx *store.Tx) (err error) {
		for _, name := range []string{"viewer", "analyst", "admin"} {
			tokens[name], err = tx.AddUser(name, store.Role(name))
			if err != nil {
				return err
			}
		}
		tokens["revoked"], _ = tx.AddUser("revoked", store.RoleAdmin)
		return tx.RevokeUser("revoked")
	})
	if err != nil {
		t.Fatal(err)
	}
	allowedUsers := map[string]string{
		"viewer": "viewer analyst admin built-in", "analyst": "analyst admin built-in", "admin": "admin built-in",
	}
	_, operations := loadOpenAPISpec(t, server)
	for pattern, operation := range operations {
		documentedRole := "admin"
		if role, isFound := operation.Extensions["x-role"]; isFound {
			documentedRole = fmt.Sprint(role)
		} else if strings.HasPrefix(pattern, "GET ") {
			documentedRole = "viewer"
		}
		for name, token := range tokens {
			request := newRequest(t, server, pathParameterPattern.ReplaceAllString(pattern, "1"))
			request.Header.Set("Authorization", "Bearer "+token)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
			actual := response.StatusCode
			if actual != http.StatusUnauthorized && actual != http.StatusForbidden {
				actual = 0
			}
			expected := http.StatusForbidden
			if operation.Security != nil || strings.Contains(allowedUsers[documentedRole], name) {
				expected = 0
			} else if name == "unknown" || name == "revoked" {
				expected = http.StatusUnauthorized
			}
			if actual != expected {
				t.Errorf("%s as %s: status %d, expected %d (0 is any that grants access)", pattern, name, response.StatusCode, expected)
			}
		}
	}
}

func TestConsolePagesAreReadOnlyAndOpenToViewers(t *testing.T) {
	service := newFakeService(t, "text", 3)
	server := service.startServer(t)
	var viewer struct{ Token string }
	if err := json.Unmarshal([]byte(sendRequest(t, server, `POST /api/v1/users {"name":"Reader","role":"viewer"}`).body), &viewer); err != nil {
		t.Fatal(err)
	}
	for path := range crawlPages(t, server, "/") {
		if strings.HasPrefix(path, "/login") {
			continue
		}
		for method, expected := range map[string]int{"GET": http.StatusOK, "POST": http.StatusMethodNotAllowed} {
			request := newRequest(t, server, method+" "+path)
			request.Header.Set("Authorization", "Bearer "+viewer.Token)
			actual := doRequest(t, request)
			if actual.status != expected || strings.Contains(actual.body, viewer.Token) || strings.Contains(actual.body, "/api/v1/users") {
				t.Errorf("%s %s: status %d, expected %d and neither a token nor a form for users", method, path, actual.status, expected)
			}
		}
	}
	for requestLine, expected := range map[string]int{
		`POST /api/v1/users {"name":"reader","role":"admin"}`:        400,
		`POST /api/v1/users {"name":"builtin:admin","role":"admin"}`: 400,
		`POST /api/v1/users {"name":"other"}`:                        400,
		`POST /api/v1/users/oidc:text/role {"role":"admin"}`:         400,
		`DELETE /api/v1/users/builtin:admin`:                         404,
	} {
		if actual := sendRequest(t, server, requestLine); actual.status != expected {
			t.Errorf("%s: status %d, expected %d", requestLine, actual.status, expected)
		}
	}
}

func TestUndeclaredRoutesRequireAdminUnlessGET(t *testing.T) {
	for pattern, expected := range map[string]store.Role{
		"GET /new": store.RoleViewer, "POST /new": store.RoleAdmin, "PUT /new": store.RoleAdmin, "/new": store.RoleAdmin,
	} {
		if actual := findRequiredRole(pattern); actual != expected {
			t.Errorf("%s requires %s, expected %s", pattern, actual, expected)
		}
	}
}
