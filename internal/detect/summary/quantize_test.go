package summary

import (
	"math"
	"testing"
)

func TestQuantizationIsAccurateAndUnbiased(t *testing.T) {
	var exactSum, quantizedSum float64
	for value := range uint64(1 << 16) {
		quantized := quantizeCounter(value)
		if math.Abs(float64(quantized)-float64(value)) > 0.06*float64(value) ||
			value <= 1<<quantizedBitCount && quantized != value {
			t.Fatalf("quantizeCounter(%d) = %d", value, quantized)
		}
		exactSum += float64(value)
		quantizedSum += float64(quantized)
	}
	if math.Abs(quantizedSum/exactSum-1) > 1e-4 {
		t.Errorf("quantized sum is biased: exact %g, quantized %g", exactSum, quantizedSum)
	}
}
