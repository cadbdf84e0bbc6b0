package training

import (
	"runtime/debug"
	"testing"

	"github.com/flowsieve/flowsieve/internal/table"
)

func TestRowLimitRespectsMemoryLimit(t *testing.T) {
	schema := &table.Schema{Columns: make([]table.Column, 80)}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(8 << 30))
	if actual := computeRowLimit(schema, studyCellBytes); actual != maxDefaultRows {
		t.Errorf("in 8 GiB: %d rows", actual)
	}
	debug.SetMemoryLimit(880e6)
	if actual := computeRowLimit(schema, trainingCellBytes); actual != 1e6 {
		t.Errorf("in 880 MB: %d rows", actual)
	}
}
