// Package kernel implements the vector arithmetic of the models: matrix products, activations,
// scaling, distances, decision trees and the Adam update.
//
// There are four code paths: AVX-512, AVX2, NEON and portable. The fastest one that the CPU supports
// is selected at start-up; FLOWSIEVE_KERNEL=portable or avx2 selects a slower one. On one path, a
// row's result is independent of the other rows. Between paths, results differ only by rounding.
//
// Data is row-major float32. Routines are stateless, do not allocate and are safe for concurrent
// use. A destination may be the same slice as a source unless the routine documents otherwise.
// Mismatched shapes are programming errors and panic.
package kernel

//go:generate go run -C generate . ..

import "os"

type codePath int

// portable is the slowest path. Each architecture numbers its faster ones from 1.
const portable codePath = 0

var activePath = choosePath(detectBestPath(), os.Getenv("FLOWSIEVE_KERNEL"))

// Path returns the name of the active code path: portable, avx2, avx512 or neon.
func Path() string { return pathNames[activePath] }

func choosePath(bestPath codePath, requestedText string) codePath {
	for candidate := range bestPath {
		if pathNames[candidate] == requestedText {
			return candidate
		}
	}
	return bestPath
}

func requireLength(length int, others ...[]float32) {
	for _, values := range others {
		if len(values) != length {
			panic("kernel: slices differ in length")
		}
	}
}

// countRows returns len(values)/width. It panics if there is a remainder.
func countRows(values []float32, width int) int {
	if len(values) == 0 {
		return 0
	}
	if width <= 0 || len(values)%width != 0 {
		panic("kernel: data length is not a multiple of the row width")
	}
	return len(values) / width
}
