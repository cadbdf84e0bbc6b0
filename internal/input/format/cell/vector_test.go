//go:build amd64 || arm64

package cell

import (
	"fmt"
	"testing"
)

func TestEveryAddressPatternUsesFastPath(t *testing.T) {
	if !useVectors {
		t.Skip("the portable kernels are selected")
	}
	octets := []uint32{0, 42, 255}
	for i := range 81 {
		first := octets[i%3]
		second := octets[i/3%3]
		third := octets[i/9%3]
		fourth := octets[i/27]
		text := fmt.Sprintf("%d.%d.%d.%d", first, second, third, fourth)
		if actual, ok := parseDottedQuad(padText(text)); !ok || actual != first|second<<8|third<<16|fourth<<24 {
			t.Errorf("parseDottedQuad(%q) = %#x, %t", text, actual, ok)
		}
	}
}
