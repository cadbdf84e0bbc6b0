// Package pipeline turns flows into incidents. [Scan] does so for a finite
// input. A service splits the same work in two: a [Digester] reduces each
// window's flows to a digest, and [DetectFromDigests] finds the incidents in
// stored digests. Both paths share the detectors, the attribution of flows to
// incidents, and the choice of the training set.
package pipeline

import "github.com/flowsieve/flowsieve/internal/pipeline/stage"

// The types that describe an input, shared with the training package.
type (
	// Input specifies the files to read and how to parse them.
	Input = stage.Input
	// Network describes the monitored network.
	Network = stage.Network
	// ReadError lists the files that could not be read completely.
	ReadError = stage.ReadError
)
