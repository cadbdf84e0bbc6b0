package analysis

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Task is work that may run on another goroutine, while the Analyzer is in use. There is at most one at a time.
type Task struct {
	analyzer *Analyzer
	run      func(context.Context) error
	// apply, if set, is called by Finish after a successful run.
	apply func()
	err   error
	// window and lastRecordID identify the digests that a rebuild replaces.
	window       flow.Window
	lastRecordID int64
}

// Run does the work.
func (t *Task) Run(ctx context.Context) { t.err = t.run(ctx) }

// Finish applies the result, and returns the error of Run. Call it after Run, on the goroutine of Detect.
func (t *Task) Finish() error {
	t.analyzer.task = nil
	if t.err == nil && t.apply != nil {
		t.apply()
	}
	return t.err
}
