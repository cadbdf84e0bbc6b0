package retrain

import "testing"

func TestCheckAlertRateReportsOnlyLargeExcess(t *testing.T) {
	for _, testCase := range []struct {
		flaggedCount, scoredCount int64
		targetRate                float64
		isReported                bool
	}{
		{11_000, 100_000, 0.001, true},
		{300, 100_000, 0.001, false},
		{11, 100, 0.001, false},
		{11_000, 100_000, 0, false},
	} {
		err := checkAlertRate(testCase.flaggedCount, testCase.scoredCount, testCase.targetRate)
		if (err != nil) != testCase.isReported {
			t.Errorf("%+v: err = %v", testCase, err)
		}
	}
}
