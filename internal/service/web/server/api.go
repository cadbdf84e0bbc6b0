package server

import (
	_ "embed"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

//go:embed openapi.yaml
var openAPISource string

// openAPISpec is openapi.yaml with the enum of the registered kinds.
var openAPISpec = insertKindEnum(openAPISource)

func insertKindEnum(source string) []byte {
	const placeholder = "{type: string} # the server adds the enum of its kinds"
	var names []string
	for _, kind := range detect.Kinds() {
		names = append(names, string(kind))
	}
	return []byte(strings.Replace(source, placeholder, "{type: string, enum: ["+strings.Join(names, ", ")+"]}", 1))
}

// apiHandler writes a response, or returns an error without writing anything.
type apiHandler func(http.ResponseWriter, *http.Request) error

// listAPIHandlers returns the handler of each API route. A test checks the routes against
// openapi.yaml.
func (s *Server) listAPIHandlers() map[string]apiHandler {
	indicators := signatureAPI{s.Service, finding.Indicator}
	rules := signatureAPI{s.Service, finding.Rule}
	return map[string]apiHandler{
		"GET /api/v1/incidents":                          s.listIncidents,
		"GET /api/v1/incidents/{id}":                     s.getIncident,
		"GET /api/v1/incidents/{id}/flows":               s.getFlows,
		"POST /api/v1/incidents/{id}/triage":             s.triageIncident,
		"GET /api/v1/flows":                              s.searchFlows,
		"GET /api/v1/suppressions":                       s.listSuppressions,
		"POST /api/v1/suppressions":                      s.saveSuppression,
		"POST /api/v1/suppressions/preview":              s.previewSuppression,
		"POST /api/v1/suppressions/{id}/preview":         s.previewSuppression,
		"POST /api/v1/suppressions/{id}/replace":         s.saveSuppression,
		"DELETE /api/v1/suppressions/{id}":               s.removeSuppression,
		"GET /api/v1/indicators":                         indicators.listFiles,
		"POST /api/v1/indicators":                        indicators.saveFile,
		"POST /api/v1/indicators/preview":                indicators.previewFile,
		"GET /api/v1/indicators/{name}":                  indicators.getFile,
		"DELETE /api/v1/indicators/{name}":               indicators.removeFile,
		"GET /api/v1/rules":                              rules.listFiles,
		"POST /api/v1/rules":                             rules.saveFile,
		"POST /api/v1/rules/preview":                     rules.previewFile,
		"GET /api/v1/rules/{name}":                       rules.getFile,
		"DELETE /api/v1/rules/{name}":                    rules.removeFile,
		"GET /api/v1/hosts/{address}":                    s.getHost,
		"GET /api/v1/incidents/{id}/drafts":              s.listDrafts,
		"GET /api/v1/sequences":                          s.listSequences,
		"GET /api/v1/sequences/{id}":                     s.getSequence,
		"GET /api/v1/traffic":                            s.getTraffic,
		"GET /api/v1/model":                              s.getModel,
		"POST /api/v1/model/retrain":                     s.retrainModel,
		"POST /api/v1/model/versions/{version}/activate": s.activateModel,
		"GET /api/v1/me":                                 getCurrentUser,
		"GET /api/v1/users":                              s.listUsers,
		"POST /api/v1/users":                             s.addUser,
		"POST /api/v1/users/{name}/role":                 s.setUserRole,
		"DELETE /api/v1/users/{name}":                    s.revokeUser,
		"GET /api/v1/audit":                              s.listAuditEntries,
		"GET /api/v1/health":                             s.getHealth,
		"GET /api/v1/sensors":                            s.listSensors,
		"GET /api/v1/events":                             s.streamEvents,
		"GET /api/v1/openapi.yaml":                       serveOpenAPIYAML,
		"GET /api/v1/openapi.json":                       serveOpenAPIJSON,
	}
}

// parsePathInt parses the path parameter called name as an integer. It returns
// [store.ErrNotFound] for other text.
func parsePathInt(r *http.Request, name string) (int64, error) {
	value, err := strconv.ParseInt(r.PathValue(name), 10, 64)
	if err != nil {
		return 0, store.ErrNotFound
	}
	return value, nil
}

func (s *Server) getHost(w http.ResponseWriter, r *http.Request) error {
	address, err := netip.ParseAddr(r.PathValue("address"))
	if err != nil {
		return badRequestError{err}
	}
	host, err := s.Service.Host(r.Context(), address.Unmap())
	if err != nil {
		return err
	}
	host.Hours = emptyIfNil(host.Hours)
	host.Servers = emptyIfNil(host.Servers)
	host.Clients = emptyIfNil(host.Clients)
	return writeJSON(w, http.StatusOK, host)
}

func (s *Server) getTraffic(w http.ResponseWriter, r *http.Request) error {
	timeRange, err := query.ParseTraffic(r.URL.RawQuery, s.now(), s.Service.Health().Newest)
	if err != nil {
		return err
	}
	periods, err := s.Service.ListTraffic(r.Context(), timeRange.Since, timeRange.Until, timeRange.Step)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, map[string][]store.Traffic{"periods": emptyIfNil(periods)})
}

func (s *Server) getModel(w http.ResponseWriter, r *http.Request) error {
	baseline, err := s.Service.Baseline(r.Context())
	if err != nil {
		return err
	}
	baseline.Versions = emptyIfNil(baseline.Versions)
	return writeJSON(w, http.StatusOK, baseline)
}

func (s *Server) retrainModel(w http.ResponseWriter, r *http.Request) error {
	if err := s.Service.Retrain(r.Context()); err != nil {
		return err
	}
	w.WriteHeader(http.StatusAccepted)
	return nil
}

func (s *Server) activateModel(w http.ResponseWriter, r *http.Request) error {
	version, err := parsePathInt(r, "version")
	if err != nil {
		return err
	}
	if err := s.Service.Rollback(r.Context(), version); err != nil {
		return err
	}
	return s.getModel(w, r)
}

func serveOpenAPIYAML(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPISpec) // fails only if the client disconnected
	return nil
}

func serveOpenAPIJSON(w http.ResponseWriter, _ *http.Request) error {
	var document map[string]any
	if err := yaml.Unmarshal(openAPISpec, &document); err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, document)
}
