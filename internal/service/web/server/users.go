package server

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/auth"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

func getCurrentUser(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, http.StatusOK, auth.GetUser(r))
}

func (s *Server) listUsers(w http.ResponseWriter, r *http.Request) error {
	users, err := s.Service.ListUsers(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string][]store.User{"users": emptyIfNil(users)})
}

func (s *Server) addUser(w http.ResponseWriter, r *http.Request) error {
	request, err := decodeJSONBody[struct{ Name, Role string }](r)
	if err != nil {
		return err
	}
	role, err := configfile.ParseChoice(request.Role, "a role", store.Roles())
	if err != nil {
		return badRequestError{err}
	}
	name := strings.ToLower(request.Name)
	err = store.ValidateUserName(name)
	if err != nil {
		return badRequestError{err}
	}
	var token string
	err = s.Service.UpdateUsers(r.Context(), func(tx *store.Tx) (err error) {
		token, err = tx.AddUser(name, role)
		return err
	})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusCreated, map[string]string{"name": name, "role": string(role), "token": token})
}

func (s *Server) setUserRole(w http.ResponseWriter, r *http.Request) error {
	request, err := decodeJSONBody[struct{ Role string }](r)
	if err != nil {
		return err
	}
	role, err := configfile.ParseChoice(request.Role, "a role", store.Roles())
	if err != nil {
		return badRequestError{err}
	}
	return s.updateUsers(w, r, func(tx *store.Tx) error { return tx.SetUserRole(r.PathValue("name"), role) })
}

func (s *Server) revokeUser(w http.ResponseWriter, r *http.Request) error {
	return s.updateUsers(w, r, func(tx *store.Tx) error { return tx.RevokeUser(r.PathValue("name")) })
}

func (s *Server) updateUsers(w http.ResponseWriter, r *http.Request, apply func(*store.Tx) error) error {
	err := s.Service.UpdateUsers(r.Context(), apply)
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// auditPage is one page of the audit log. Next is the URL path of the next page.
type auditPage struct {
	Entries []store.AuditEntry `json:"entries"`
	Next    string             `json:"next,omitempty"`
}

func (s *Server) listAuditEntries(w http.ResponseWriter, r *http.Request) error {
	auditQuery, err := query.ParseAudit(r.URL.RawQuery, s.now())
	if err != nil {
		return err
	}
	page, err := s.Service.ListAuditEntries(r.Context(), auditQuery)
	if err != nil {
		return err
	}
	response := auditPage{Entries: emptyIfNil(page.Entries)}
	if page.NextBeforeID != 0 {
		values := r.URL.Query()
		values.Set("before", strconv.FormatInt(page.NextBeforeID, 10))
		response.Next = r.URL.Path + "?" + values.Encode()
	}
	return writeJSON(w, http.StatusOK, response)
}
