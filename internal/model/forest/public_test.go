package forest

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

func TestFiveClassesOfNSLKDD(t *testing.T) {
	dataset := modeltest.LoadPublic(t, "nsl-kdd/KDDTrain+.txt.gz").Relabel(table.AttackFamily).NormalizeClasses()
	if len(dataset.Classes) != 5 {
		t.Fatalf("classes = %v", dataset.Classes)
	}
	if accuracy, macroF1 := modeltest.EvaluateRandomSplits(t, Method, dataset, 0.2); accuracy < 0.998 || macroF1 < 0.93 {
		t.Error("metrics are too low, expected at least 0.998 and 0.93")
	}
}
