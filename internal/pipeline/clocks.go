package pipeline

import (
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// addClockWarnings warns of the flows outside the input's period, and of a gap
// within it that suggests a wrong year.
func (s *scan) addClockWarnings() error {
	inside, misdated := s.behaviors.Period.Split(s.input.Flows.Windows())
	for i := 1; i < len(inside); i++ {
		if inside[i-1] != flow.UntimedWindow && inside[i]-inside[i-1] > detect.MaxWindowGap {
			s.addWarning("A clock may be wrong: no flow is dated between %s and %s. Use --since and --until to select one period.",
				formatDate(inside[i-1].Start()), formatDate(inside[i].Start()))
			break
		}
	}
	windows := slices.Concat(misdated[:]...)
	if len(windows) == 0 {
		return nil
	}
	var batch flow.Batch
	err := s.input.Flows.Parts(windows[0])[0].Load(&batch)
	if err != nil {
		return err
	}
	example := &batch.Flows[0]
	s.addWarning("A clock may be wrong: the date of %s is far from the rest, as in %s line %d (%s). "+
		"These were analyzed separately, by the behaviour detectors only.",
		textfmt.FormatCount(s.input.Flows.Select(windows...).Len(), "flow"), s.Names.Files.Get(example.File), example.Line, formatDate(example.Start))
	return nil
}

func formatDate(nanos int64) string { return time.Unix(0, nanos).UTC().Format(time.DateOnly) }
