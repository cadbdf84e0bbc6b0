package matching

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/enrich/indicator"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	// rulePreviewPeriod is the history that rules are previewed on, after their learning periods.
	rulePreviewPeriod = 7 * 24 * time.Hour
	// previewTimeout is below the server's write timeout.
	previewTimeout      = 45 * time.Second
	maxPreviewIncidents = 20
)

// Preview is what a file would have matched in the history.
type Preview struct {
	File File `json:"file"`
	// Since is the start of the searched period, or zero for the whole history.
	Since         time.Time `json:"since,omitzero"`
	IncidentCount int       `json:"incident_count"`
	FlowCount     int64     `json:"flow_count"`
	// Incidents holds the most severe ones.
	Incidents      []incident.Incident `json:"incidents"`
	Warnings       []string            `json:"warnings,omitempty"`
	MissingSensors []string            `json:"missing_sensors,omitempty"`
}

// PreviewSignatureFile matches file against the history, and changes nothing.
func (m *Manager) PreviewSignatureFile(ctx context.Context, file signature.File) (*Preview, error) {
	now := m.options.Now().UTC()
	file.Name = cmp.Or(file.Name, "unnamed")
	set, err := signature.Compile([]signature.File{file}, now)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrInvalid, err)
	}
	preview := &Preview{File: describeFiles(set, file.Kind)[0], Incidents: []incident.Incident{}, Warnings: set.Warnings}
	query, isEmpty := m.buildPreviewQuery(set, now)
	if isEmpty {
		return preview, nil
	}
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	foundResult, err := m.findIncidents(ctx, set, query)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the history search took over %s: %w", previewTimeout, err)
	}
	if err != nil {
		return nil, err
	}
	preview.Since = query.Since
	preview.IncidentCount = len(foundResult.incidents)
	preview.Warnings = slices.Concat(preview.Warnings, foundResult.warnings)
	preview.MissingSensors = foundResult.missingSensors
	for i := range foundResult.incidents {
		preview.FlowCount += foundResult.incidents[i].Flows
		if i < maxPreviewIncidents {
			preview.Incidents = append(preview.Incidents, foundResult.incidents[i].Incident)
		}
	}
	return preview, nil
}

// buildPreviewQuery selects the flows that set, which has one file, may match.
func (m *Manager) buildPreviewQuery(set *signature.Set, now time.Time) (query history.Query, isEmpty bool) {
	if set.Indicators != nil {
		query.Where, isEmpty = buildIndicatorFilter(set.Indicators.FindAdded(nil, func(*indicator.List) bool { return true }))
		return query, isEmpty
	}
	var expressions []string
	var learningPeriod time.Duration
	for _, r := range set.Rules {
		expressions = append(expressions, r.Where)
		learningPeriod = max(learningPeriod, r.LearningPeriod)
	}
	query.Where = joinAlternatives(expressions, now)
	query.Since = cmp.Or(m.options.GetLatestEventTime(), now).Add(-rulePreviewPeriod).Add(-learningPeriod)
	return query, expressions == nil
}
