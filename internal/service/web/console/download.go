package console

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/rows"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

// serveDownload writes all flows or groups of a search in the CSV format of the flows command.
func (c *Console) serveDownload(w http.ResponseWriter, r *http.Request) error {
	s, err := c.parseSearch(r, new(c.Health()), exploreParameters...)
	if err != nil {
		return err
	}
	format, err := rows.LookupFormat("csv")
	if err != nil {
		return err
	}
	// The grouping comes first even without keys, so that the file name can report missing sensors.
	grouping, err := c.Service.GroupFlows(r.Context(), s.selectFlows(), s.Keys, s.Order, 0)
	if err != nil {
		return err
	}
	s.addMissingSensors(grouping.MissingSensors)
	name := "flows-" + s.Since.UTC().Format("20060102T1504")
	if len(s.MissingSensors) > 0 {
		name += "-incomplete"
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`.csv"`)
	if len(s.Keys) > 0 {
		err = format.WriteGroups(w, s.Keys, grouping.Groups)
	} else {
		err = s.writeFlows(r.Context(), w, format)
	}
	if err != nil {
		panic(http.ErrAbortHandler) // the browser then reports a failed download, instead of saving part of it
	}
	return nil
}

// writeFlows fails if a sensor is missing that the file name does not report.
func (s *search) writeFlows(ctx context.Context, w io.Writer, format rows.Format) error {
	names := new(flow.Names)
	writer := format.New(w, names)
	add, flush := pipeline.SortFlowsByTime(writer.Write)
	missingSensors, err := s.service.VisitFlows(ctx, s.selectFlows(), names, add)
	if len(missingSensors) > 0 && len(s.MissingSensors) == 0 {
		return fmt.Errorf("no answer from sensors %s", strings.Join(missingSensors, ", "))
	}
	return cmp.Or(err, flush(), writer.Close())
}
