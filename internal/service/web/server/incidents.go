package server

import (
	"net/http"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

// incidentPage is one page of incidents. Next is the URL path of the next page.
type incidentPage struct {
	Incidents []store.Incident `json:"incidents"`
	Total     int              `json:"total"`
	Next      string           `json:"next,omitempty"`
}

// normalizeIncident makes inc meet the JSON contract of scan: times are in UTC, and Evidence is
// not nil.
func normalizeIncident(inc *store.Incident) {
	inc.FirstSeen = inc.FirstSeen.UTC()
	inc.LastSeen = inc.LastSeen.UTC()
	inc.Evidence = emptyIfNil(inc.Evidence)
}

func (s *Server) listIncidents(w http.ResponseWriter, r *http.Request) error {
	incidentQuery, cursor, err := query.ParseIncidentPage(r.URL.RawQuery, s.now())
	if err != nil {
		return err
	}
	snapshot, offset, err := s.resolveCursor(r.Context(), cursor, incidentQuery)
	if err != nil {
		return err
	}
	page := incidentPage{Total: len(snapshot.rows)}
	start := min(offset, page.Total)
	end := min(start+incidentQuery.PageSize(), page.Total)
	listedIncidents, err := s.Service.GetIncidentsByRow(r.Context(), snapshot.rows[start:end])
	if err != nil {
		return err
	}
	page.Incidents = emptyIfNil(listedIncidents)
	for i := range page.Incidents {
		normalizeIncident(&page.Incidents[i])
	}
	if end < page.Total {
		s.snapshots.put(snapshot)
		values := r.URL.Query()
		values.Del("offset")
		values.Set("cursor", snapshot.formatCursor(end))
		page.Next = r.URL.Path + "?" + values.Encode()
	}
	return writeJSON(w, http.StatusOK, page)
}

// incidentDetail is an incident with the fields that list responses omit.
type incidentDetail struct {
	*store.Incident
	Links    []link   `json:"links"`
	Timeline []period `json:"timeline"`
}

type link struct {
	Source string `json:"source"`
	Target string `json:"target"`
	Flows  int64  `json:"flows"`
	Bytes  uint64 `json:"bytes"`
}

type period struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	Flows int64     `json:"flows"`
}

func newIncidentDetail(inc *store.Incident) incidentDetail {
	normalizeIncident(inc)
	detail := incidentDetail{inc, []link{}, []period{}}
	for _, hostLink := range inc.Links {
		detail.Links = append(detail.Links, link{hostLink.Source, hostLink.Target, hostLink.Flows, hostLink.Bytes})
	}
	for _, bucket := range inc.Timeline {
		detail.Timeline = append(detail.Timeline, period{bucket.Start.UTC(), bucket.Start.Add(bucket.Length).UTC(), bucket.Flows})
	}
	return detail
}

func (s *Server) getIncident(w http.ResponseWriter, r *http.Request) error {
	inc, err := s.Service.GetIncident(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, newIncidentDetail(inc))
}

func (s *Server) triageIncident(w http.ResponseWriter, r *http.Request) error {
	body, err := decodeJSONBody[struct {
		Action   store.Action `json:"action"`
		Class    string       `json:"class"`
		Note     string       `json:"note"`
		Assignee string       `json:"assignee"`
	}](r)
	if err != nil {
		return err
	}
	inc, err := s.Service.Triage(r.Context(), r.PathValue("id"), store.HistoryEntry{
		Action: body.Action, Class: body.Class, Note: body.Note, Assignee: body.Assignee,
	})
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, newIncidentDetail(inc))
}
