package console

import (
	"net/http"

	"github.com/flowsieve/flowsieve/internal/output/contain"
)

type containPage struct {
	incidentEntry
	Drafts []*contain.Draft
}

func (c *Console) buildContainView(r *http.Request, _ *Health) (view, error) {
	inc, err := c.Service.GetIncident(r.Context(), r.PathValue("id"))
	if err != nil {
		return view{}, err
	}
	drafts, err := c.Service.DraftContainment(r.Context(), inc, contain.ListPlatforms())
	content := containPage{incidentEntry: newIncidentEntry(inc), Drafts: drafts}
	return view{Template: "contain", Section: "incidents", Title: "Draft a block", Content: content}, err
}
