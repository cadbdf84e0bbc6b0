package console

import (
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func TestSuppressionDraftNeverHidesWholeKind(t *testing.T) {
	var inc store.Incident
	inc.Kind = finding.Anomaly
	inc.Sources = []string{"10.0.0.1", "10.0.0.2"}
	inc.SourceCount = 40
	inc.TargetCount = 40
	inc.PortCount = 40
	if actual := newSuppressionForm(&inc).Conditions["source"]; !slices.Equal(actual, inc.Sources) {
		t.Errorf("source = %v, expected %v", actual, inc.Sources)
	}
}
