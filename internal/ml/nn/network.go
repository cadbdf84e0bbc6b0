// Package nn builds, trains and runs small sequential neural networks on the vector kernels.
// Data is row-major float32.
//
// [New] builds a [Network] from layer specs, a [Trainer] fits it, and a [Runner] runs inference.
// Any number of Runners, one per goroutine, may share a Network that is not being trained.
// [Network.Describe] and [Load] convert it to and from plain data.
//
// The same data, seed and kernel path give bit-identical results for any core count, and a row's
// output is independent of the other rows.
package nn

import (
	"fmt"
	"math/rand/v2"
)

// Network is a sequence of layers and their weights.
type Network struct {
	input      Shape
	layers     []layerLayout
	sizes      bufferSizes
	parameters parameters
}

type layerLayout struct {
	Summary
	tensors []tensor
}

// Summary holds a layer's shapes, parameter counts and operation count.
type Summary struct {
	Spec
	Input, Output  Shape
	ParameterCount int
	TrainableCount int // ParameterCount without batch normalisation's running statistics
	OperationCount int // multiplications, additions and comparisons to score one row
}

// New returns a network with randomly initialised weights.
func New(input Shape, specs []Spec, seed uint64) (*Network, error) {
	network, err := planNetwork(input, specs)
	if err != nil {
		return nil, err
	}
	network.parameters = network.sizes.allocateParameters()
	random := rand.New(rand.NewPCG(seed, 0))
	for _, layer := range network.layers {
		for _, tensor := range layer.tensors {
			values := tensor.viewIn(&network.parameters).Data
			for i := range values {
				values[i] = tensor.initialValue + tensor.initialRange*(2*random.Float32()-1)
			}
		}
	}
	return network, nil
}

// planNetwork validates specs and computes the parameter layout, without allocating the
// parameters.
func planNetwork(input Shape, specs []Spec) (*Network, error) {
	if err := input.validate(); err != nil {
		return nil, fmt.Errorf("network input: %w", err)
	}
	if len(specs) < 1 || len(specs) > maxLayers {
		return nil, fmt.Errorf("network has %d layers, not between 1 and %d", len(specs), maxLayers)
	}
	network := &Network{input: input}
	sizing := &workspace{}
	for i, spec := range specs {
		output, err := spec.computeOutputShape(input)
		if err != nil {
			return nil, fmt.Errorf("network layer %d: %w", i+1, err)
		}
		layer := layerLayout{Summary: Summary{Spec: spec, Input: input, Output: output}}
		sizing.tensors = nil
		layer.OperationCount = sizing.newStage(layer.Summary).operationCount()
		layer.tensors = sizing.tensors
		for _, tensor := range layer.tensors {
			layer.ParameterCount += tensor.rows * tensor.cols
			if !tensor.isStatistic {
				layer.TrainableCount += tensor.rows * tensor.cols
			}
		}
		if sizing.sizes.trained > maxParameters || sizing.sizes.scratch > maxScratch {
			return nil, fmt.Errorf("network layer %d: the network is too large", i+1)
		}
		network.layers = append(network.layers, layer)
		input = output
	}
	network.sizes = sizing.sizes
	return network, nil
}

// InputWidth returns the number of values in an input row.
func (n *Network) InputWidth() int { return n.input.Size() }

// OutputWidth returns the number of values in an output row.
func (n *Network) OutputWidth() int { return n.layers[len(n.layers)-1].Output.Size() }

// Layers summarises each layer, in order.
func (n *Network) Layers() []Summary {
	summaries := make([]Summary, len(n.layers))
	for i, layer := range n.layers {
		summaries[i] = layer.Summary
	}
	return summaries
}

// TotalSummary returns the sums over all layers. Its Spec is empty.
func (n *Network) TotalSummary() Summary {
	total := Summary{Input: n.input}
	for _, layer := range n.layers {
		total.Output = layer.Output
		total.ParameterCount += layer.ParameterCount
		total.TrainableCount += layer.TrainableCount
		total.OperationCount += layer.OperationCount
	}
	return total
}

// blockRowCount returns the number of rows per forward pass: a multiple of the kernel's tile
// height whose activations fit in the L2 cache.
func (n *Network) blockRowCount() int {
	const cachedValues, tileRows, maxTiles = 128 << 10, 6, 16
	return tileRows * max(1, min(maxTiles, cachedValues/tileRows/(n.sizes.scratch+n.InputWidth())))
}
