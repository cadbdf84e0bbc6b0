package finding

import (
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Evidence compares one measurement with its baseline value. Both are finite.
type Evidence struct {
	Feature  string     `json:"feature"`
	Observed float64    `json:"observed"`
	Baseline float64    `json:"usual"`
	Unit     table.Unit `json:"unit,omitempty"`
	// Total, if set, is the total of which Observed is an estimate. It is never set in an incident.
	Total Total `json:"-"`
}

// Percent is the unit of a percentage, from 0 to 100.
const Percent table.Unit = "%"

// FormatQuantity formats value with about three significant digits: "1.4 MB", "63", "250 ms".
func FormatQuantity(value float64, unit table.Unit) string {
	switch {
	case unit == table.Bytes && value >= 1000:
		return humanize.SIWithDigits(value, 1, "B")
	case unit == table.Bytes:
		return formatNumber(value) + " B"
	case unit == table.BytesPerSecond:
		return FormatQuantity(value, table.Bytes) + "/s"
	case unit == table.Microseconds:
		return FormatQuantity(value/1e6, table.Seconds)
	case unit == table.Seconds:
		return formatDuration(value)
	}
	return formatNumber(value) + string(unit)
}

func formatNumber(value float64) string {
	if math.Abs(value) >= 100 {
		return humanize.Commaf(math.Round(value))
	}
	return strconv.FormatFloat(textfmt.RoundSignificant(value, 3), 'f', -1, 64)
}

func formatDuration(seconds float64) string {
	for _, scale := range []struct {
		minimum, unit time.Duration
		name          string
	}{
		{48 * time.Hour, 24 * time.Hour, " days"}, {90 * time.Minute, time.Hour, " h"},
		{2 * time.Minute, time.Minute, " min"}, {time.Second, time.Second, " s"},
		{time.Millisecond, time.Millisecond, " ms"}, {1, time.Microsecond, " µs"},
	} {
		if math.Abs(seconds) >= scale.minimum.Seconds() {
			return formatNumber(seconds/scale.unit.Seconds()) + scale.name
		}
	}
	return "0 s"
}
