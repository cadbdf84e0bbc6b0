package live

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/service/history"
)

// SetSensors includes the histories of sensors in later searches.
func (s *Service) SetSensors(sensors history.Sensors) { s.sensors.Store(&sensors) }

func (s *Service) newSearcher() *history.Searcher {
	searcher := s.history.NewSearcher(s.Home())
	if sensors := s.sensors.Load(); sensors != nil {
		searcher.Sensors = *sensors
	}
	return searcher
}

// SearchFlows is [history.Searcher.SearchFlows] on the histories of the service and its sensors.
func (s *Service) SearchFlows(ctx context.Context, query history.Query, limit int, cursor string) (*history.Page, error) {
	return s.newSearcher().SearchFlows(ctx, query, limit, cursor)
}

// GroupFlows is [history.Searcher.GroupFlows] on the histories of the service and its sensors.
func (s *Service) GroupFlows(
	ctx context.Context, query history.Query, keys []*column.Column, order aggregate.Order, limit int,
) (*history.Grouping, error) {
	return s.newSearcher().GroupFlows(ctx, query, keys, order, limit)
}

// VisitFlows is [history.Searcher.VisitFlows] on the histories of the service and its sensors.
func (s *Service) VisitFlows(
	ctx context.Context, query history.Query, names *flow.Names, visit func(*flow.Batch) error,
) (missingSensors []string, err error) {
	return s.newSearcher().VisitFlows(ctx, query, names, visit)
}
