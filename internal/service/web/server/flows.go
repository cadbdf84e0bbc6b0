package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

// searchTimeout bounds a request that reads the flow history.
const searchTimeout = 10 * time.Minute

var jsonRows, _ = rows.LookupFormat("json")

// flowPage is one page of either flows or groups. Next is the URL path of the next page.
type flowPage struct {
	Flows          []json.RawMessage `json:"flows,omitzero"`
	Groups         []json.RawMessage `json:"groups,omitzero"`
	Total          *int              `json:"total,omitempty"`
	Next           string            `json:"next,omitempty"`
	MissingSensors []string          `json:"missing_sensors,omitempty"`
}

// startSearch replaces the server's write timeout with searchTimeout, and returns the context of the search.
func startSearch(w http.ResponseWriter, r *http.Request) (context.Context, context.CancelFunc) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(searchTimeout + writeTimeout)) // otherwise the default applies
	return context.WithTimeout(r.Context(), searchTimeout)
}

func (s *Server) searchFlows(w http.ResponseWriter, r *http.Request) error {
	search, err := query.ParseFlowSearch(r.URL.RawQuery, s.now())
	if err != nil {
		return err
	}
	ctx, cancel := startSearch(w, r)
	defer cancel()
	loadPage := s.loadFlowPage
	if search.Keys != nil {
		loadPage = s.loadGroupPage
	}
	page, nextCursor, err := loadPage(ctx, search)
	if err != nil {
		return err
	}
	if nextCursor != "" {
		values := r.URL.Query()
		values.Set("cursor", nextCursor)
		// A relative time must not advance between pages.
		for name, bound := range map[string]time.Time{"since": search.Since, "until": search.Until} {
			if !bound.IsZero() {
				values.Set(name, bound.Format(time.RFC3339Nano))
			}
		}
		page.Next = r.URL.Path + "?" + values.Encode()
	}
	return writeJSON(w, http.StatusOK, page)
}

func (s *Server) loadFlowPage(ctx context.Context, search query.FlowSearch) (page flowPage, nextCursor string, err error) {
	result, err := s.Service.SearchFlows(ctx, search.Query, search.Limit, search.Cursor)
	if err != nil {
		return page, "", err
	}
	var lines bytes.Buffer
	writer := jsonRows.New(&lines, result.Names)
	err = cmp.Or(writer.Write(&flow.Batch{Flows: result.Flows}), writer.Close())
	return flowPage{Flows: splitJSONLines(lines.Bytes()), MissingSensors: result.MissingSensors}, result.NextCursor, err
}

// loadGroupPage returns a page of groups. Its cursor is the number of groups on earlier pages.
func (s *Server) loadGroupPage(ctx context.Context, search query.FlowSearch) (page flowPage, nextCursor string, err error) {
	offset, err := strconv.Atoi(cmp.Or(search.Cursor, "0"))
	if err != nil || offset < 0 || offset > aggregate.MaxGroups {
		return page, "", badRequestError{fmt.Errorf("cursor %.40q is not from a search of groups", search.Cursor)}
	}
	result, err := s.Service.GroupFlows(ctx, search.Query, search.Keys, search.Order, offset+search.Limit)
	if err != nil {
		return page, "", err
	}
	if len(result.Groups) < result.GroupCount {
		nextCursor = strconv.Itoa(len(result.Groups))
	}
	var lines bytes.Buffer
	err = jsonRows.WriteGroups(&lines, search.Keys, result.Groups[min(offset, len(result.Groups)):])
	return flowPage{Groups: splitJSONLines(lines.Bytes()), Total: &result.GroupCount, MissingSensors: result.MissingSensors}, nextCursor, err
}

// splitJSONLines returns the value on each line. The result is never nil.
func splitJSONLines(lines []byte) []json.RawMessage {
	values := []json.RawMessage{}
	for line := range bytes.Lines(lines) {
		values = append(values, slices.Clip(line))
	}
	return values
}

// getFlows writes the flows of an incident in the CSV format of scan --evidence.
func (s *Server) getFlows(w http.ResponseWriter, r *http.Request) error {
	inc, err := s.Service.GetIncident(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	ctx, cancel := startSearch(w, r)
	defer cancel()
	// The headers depend on the outcome of the search, and the rows may not fit in memory.
	file, err := os.CreateTemp("", "flowsieve-flows")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	missingSensors, err := s.writeIncidentFlows(ctx, file, inc)
	if err != nil {
		return err
	}
	fileName := fmt.Sprintf("%s-%.8s", inc.Kind, inc.ID)
	if len(missingSensors) > 0 {
		w.Header().Set("Flowsieve-Missing-Sensors", strings.Join(missingSensors, ", "))
		fileName += "-incomplete"
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.csv"`, fileName))
	_, _ = io.Copy(w, io.NewSectionReader(file, 0, math.MaxInt64)) // fails only if the client disconnected
	return nil
}

func (s *Server) writeIncidentFlows(ctx context.Context, w io.Writer, inc *store.Incident) (missingSensors []string, err error) {
	names := new(flow.Names)
	evidence := rows.NewEvidenceWriter(w, names)
	missingSensors, err = s.Service.VisitIncidentFlows(ctx, inc, names, func(batch *flow.Batch) error {
		for i := range batch.Flows {
			if err := evidence.Write(&inc.Incident, &batch.Flows[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return missingSensors, cmp.Or(err, evidence.Close())
}
