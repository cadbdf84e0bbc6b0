package kernel

import "testing"

func TestEnvironmentOnlyLowersThePath(t *testing.T) {
	for _, testCase := range []struct {
		best      codePath
		requested string
		expected  codePath
	}{{avx512, "", avx512}, {avx512, "avx2", avx2}, {avx512, "portable", portable}, {avx2, "avx512", avx2}} {
		if actual := choosePath(testCase.best, testCase.requested); actual != testCase.expected {
			t.Errorf("choosePath(%d, %q) = %d, expected %d", testCase.best, testCase.requested, actual, testCase.expected)
		}
	}
}
