package server

import (
	"fmt"
	"net/http"

	"github.com/flowsieve/flowsieve/internal/detect/suppress"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func (s *Server) listSuppressions(w http.ResponseWriter, r *http.Request) error {
	rules, err := s.Service.ListSuppressions(r.Context())
	if err != nil {
		return err
	}
	removedSuppressions, err := s.Service.ListRemovedSuppressions(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string][]store.Suppression{"suppressions": emptyIfNil(rules), "removed": emptyIfNil(removedSuppressions)})
}

// decodeSuppression returns the rule in the request body. Its ID is that in the path, if any.
func decodeSuppression(r *http.Request) (store.Suppression, error) {
	body, err := decodeJSONBody[struct {
		Reason     string              `json:"reason"`
		Conditions map[string][]string `json:"conditions"`
		Expires    string              `json:"expires"`
	}](r)
	rule := store.Suppression{Reason: body.Reason, Conditions: body.Conditions}
	if err != nil {
		return rule, err
	}
	if body.Expires != "" {
		rule.Expires, err = suppress.ParseExpiry(body.Expires)
		if err != nil {
			return rule, badRequestError{fmt.Errorf("expires: %w", err)}
		}
	}
	if r.PathValue("id") != "" {
		rule.ID, err = parsePathInt(r, "id")
	}
	return rule, err
}

// saveSuppression adds a suppression, or replaces the one in the path.
func (s *Server) saveSuppression(w http.ResponseWriter, r *http.Request) error {
	rule, err := decodeSuppression(r)
	if err != nil {
		return err
	}
	rule, err = s.Service.Suppress(r.Context(), rule)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusCreated, rule)
}

func (s *Server) previewSuppression(w http.ResponseWriter, r *http.Request) error {
	rule, err := decodeSuppression(r)
	if err != nil {
		return err
	}
	incidentCount, err := s.Service.CountSuppressible(r.Context(), rule.Conditions, rule.ID)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string]int{"incidents": incidentCount})
}

func (s *Server) removeSuppression(w http.ResponseWriter, r *http.Request) error {
	id, err := parsePathInt(r, "id")
	if err != nil {
		return err
	}
	if err := s.Service.Unsuppress(r.Context(), id); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
