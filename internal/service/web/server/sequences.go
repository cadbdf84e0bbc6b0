package server

import (
	"net/http"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

func (s *Server) listSequences(w http.ResponseWriter, r *http.Request) error {
	sequences, err := s.Service.ListSequences(r.Context(), store.DefaultLimit)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string][]store.Sequence{"sequences": sequences})
}

func (s *Server) getSequence(w http.ResponseWriter, r *http.Request) error {
	found, err := s.Service.GetSequence(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, found)
}
