package live

import (
	"context"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/matching"
)

func (s *Service) newMatchingManager(ctx context.Context) (*matching.Manager, error) {
	return matching.New(ctx, matching.Options{
		Reader:             s.Reader,
		Update:             s.updateAndPublish,
		Library:            s.options.Signatures,
		Incidents:          s.incidents,
		Inventory:          s.options.Inventory,
		VisitFlows:         s.VisitFlows,
		GetHome:            s.Home,
		GetLatestEventTime: func() time.Time { return s.analyzer.Snapshot().LatestEventTime },
		Log:                s.options.Log,
		Now:                s.options.Now,
	})
}

// ListSignatureFiles returns the threat lists or the rule files that are in use.
func (s *Service) ListSignatureFiles(kind finding.Kind) []matching.File {
	return s.matching.ListSignatureFiles(kind)
}

// SaveSignatureFile stores and activates a threat list or a rule file.
func (s *Service) SaveSignatureFile(ctx context.Context, file signature.File) error {
	return s.matching.SaveSignatureFile(ctx, file)
}

// RemoveSignatureFile deletes a saved threat list or rule file.
func (s *Service) RemoveSignatureFile(ctx context.Context, kind finding.Kind, name string) error {
	return s.matching.RemoveSignatureFile(ctx, kind, name)
}

// PreviewSignatureFile returns what a threat list or a rule file would have matched in the history.
func (s *Service) PreviewSignatureFile(ctx context.Context, file signature.File) (*matching.Preview, error) {
	return s.matching.PreviewSignatureFile(ctx, file)
}
