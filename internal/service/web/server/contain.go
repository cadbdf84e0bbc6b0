package server

import (
	"net/http"

	"github.com/flowsieve/flowsieve/internal/output/contain"
)

func (s *Server) listDrafts(w http.ResponseWriter, r *http.Request) error {
	inc, err := s.Service.GetIncident(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	ctx, cancel := startSearch(w, r)
	defer cancel()
	drafts, err := s.Service.DraftContainment(ctx, inc, contain.ListPlatforms())
	if err != nil {
		return err
	}
	for _, draft := range drafts {
		draft.Notes = emptyIfNil(draft.Notes)
	}
	return writeJSON(w, http.StatusOK, map[string][]*contain.Draft{"drafts": drafts})
}
