package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/model"
)

// terminal holds the standard streams of a command, and the progress bar on stderr.
type terminal struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	progressBar *progressbar.ProgressBar
	stage       string
}

// getTerminalWidth returns the width of stream in columns, or 0 if it is not a terminal.
func getTerminalWidth(stream io.Writer) int {
	if file, ok := stream.(*os.File); ok {
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil {
			return columns
		}
	}
	return 0
}

func (t *terminal) supportsColor() bool {
	return getTerminalWidth(t.stdout) > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// printMessage writes one line to standard error. Control characters in args are escaped.
func (t *terminal) printMessage(format string, args ...any) {
	t.endProgress()
	fmt.Fprintln(t.stderr, textfmt.Wrap("", fmt.Sprintf(format, args...), getTerminalWidth(t.stderr)))
}

// getProgressBar returns the progress bar for stage, or nil if standard error is not a terminal.
func (t *terminal) getProgressBar(stage string, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	if stage != t.stage {
		t.endProgress()
		t.stage = stage
		if getTerminalWidth(t.stderr) > 0 {
			t.progressBar = progressbar.NewOptions64(total, append(options,
				progressbar.OptionSetWriter(t.stderr), progressbar.OptionSetDescription(stage), progressbar.OptionSetWidth(20),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetPredictTime(true),
				progressbar.OptionClearOnFinish())...)
		}
	}
	return t.progressBar
}

func (t *terminal) endProgress() {
	if t.progressBar != nil {
		_ = t.progressBar.Finish() // a rendering error is not fatal
	}
	t.progressBar = nil
	t.stage = ""
}

func (t *terminal) showReadProgress(done, total int64) {
	if total == 0 {
		total = -1 // an unknown total shows a spinner
	}
	if bar := t.getProgressBar("reading", total, progressbar.OptionShowBytes(total < 0)); bar != nil {
		_ = bar.Set64(done)
	}
}

func (t *terminal) showTrainingProgress(progress model.Progress) {
	if bar := t.getProgressBar(progress.Stage, int64(progress.Total)); bar != nil {
		if progress.Loss != 0 {
			bar.Describe(fmt.Sprintf("%s, loss %.4g", progress.Stage, progress.Loss))
		}
		_ = bar.Set(progress.Completed)
	}
}
