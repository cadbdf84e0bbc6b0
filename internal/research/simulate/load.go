package simulate

import (
	"math"
	"time"
)

const loadStep = 10 * time.Minute

// loadCurve is the relative user activity over time. An average weekday has a mean of 1.
type loadCurve struct {
	levels []float64 // one per loadStep
	// suffixSums[i] is the sum of levels[i:].
	suffixSums []float64
	peak       float64
	// troughOffset is the time from the start to the first daily minimum.
	troughOffset time.Duration
}

func newLoadCurve(random randomSource, start time.Time, duration time.Duration) loadCurve {
	peakTime := random.sampleUniform(11*time.Hour, 19*time.Hour)
	amplitude := 0.5 + 0.3*random.Float64()
	weekendFactor := 0.45 + 0.3*random.Float64()
	timeOfDay := start.Sub(start.Truncate(day))
	curve := loadCurve{troughOffset: (peakTime + day/2 + day - timeOfDay) % day}
	noise := 0.0
	for offset := time.Duration(0); offset <= duration; offset += loadStep {
		noise = 0.98*noise + 0.025*random.NormFloat64() // autocorrelated noise
		level := math.Exp(noise) * (1 + amplitude*math.Cos(2*math.Pi*float64(timeOfDay+offset-peakTime)/float64(day)))
		// The weekend starts and ends at the daily minimum, which avoids a step in daytime.
		if weekday := start.Add(offset - peakTime + day/2).Weekday(); weekday == time.Saturday || weekday == time.Sunday {
			level *= weekendFactor
		}
		curve.levels = append(curve.levels, level)
		curve.peak = max(curve.peak, level)
	}
	curve.suffixSums = make([]float64, len(curve.levels)+1)
	for i := len(curve.levels) - 1; i >= 0; i-- {
		curve.suffixSums[i] = curve.suffixSums[i+1] + curve.levels[i]
	}
	return curve
}

func (c *loadCurve) levelAt(offset time.Duration) float64 {
	return c.levels[min(int(offset/loadStep), len(c.levels)-1)]
}

// integrateLevel returns the integral of the level over [from, to], in days.
func (c *loadCurve) integrateLevel(from, to time.Duration) float64 {
	integralFrom := func(offset time.Duration) float64 {
		return c.suffixSums[offset/loadStep]*float64(loadStep) - c.levelAt(offset)*float64(offset%loadStep)
	}
	return (integralFrom(from) - integralFrom(to)) / float64(day)
}
