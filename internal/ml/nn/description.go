package nn

import (
	"fmt"
	"math"
	"slices"
)

// Description is a network as plain data, for storing and exporting.
type Description struct {
	Input  Shape   `json:"input"`
	Layers []Layer `json:"layers"`
}

// Layer is one layer of a [Description].
type Layer struct {
	Spec    Spec     `json:"spec"`
	Tensors []Tensor `json:"tensors,omitempty"`
}

// Tensor is a named row-major matrix. A layer computes x·weights+bias, so rows
// are inputs and columns are outputs. The names are:
//
//	dense      weights, bias
//	conv1d     weights (rows by position in the filter, then channel), bias
//	batchnorm  scale, shift, mean, variance
//	recurrent  for each of the gates input, forget, output and candidate:
//	           GATE.x, GATE.bias and GATE.h; for the peephole cell also GATE.c
//	           of the first three; for the multiplicative cell, mix.x and mix.h
type Tensor struct {
	Name   string    `json:"name"`
	Rows   int       `json:"rows"`
	Cols   int       `json:"cols"`
	Values []float32 `json:"values"`
}

// FindTensor returns the tensor called name, or the zero Tensor.
func (l Layer) FindTensor(name string) Tensor {
	if index := slices.IndexFunc(l.Tensors, func(tensor Tensor) bool { return tensor.Name == name }); index >= 0 {
		return l.Tensors[index]
	}
	return Tensor{}
}

// Describe returns a copy of the network as plain data.
func (n *Network) Describe() Description {
	description := Description{Input: n.input, Layers: make([]Layer, len(n.layers))}
	for i, layer := range n.layers {
		description.Layers[i].Spec = layer.Spec
		for _, tensor := range layer.tensors {
			values := slices.Clone(tensor.viewIn(&n.parameters).Data)
			description.Layers[i].Tensors = append(description.Layers[i].Tensors, Tensor{tensor.name, tensor.rows, tensor.cols, values})
		}
	}
	return description
}

// Load validates description, which may be corrupt, and returns its network.
func Load(description Description) (*Network, error) {
	specs := make([]Spec, len(description.Layers))
	for i, layer := range description.Layers {
		specs[i] = layer.Spec
	}
	network, err := planNetwork(description.Input, specs)
	if err != nil {
		return nil, err
	}
	for i, layer := range network.layers {
		if err := layer.validateTensors(description.Layers[i]); err != nil {
			return nil, fmt.Errorf("network layer %d: %w", i+1, err)
		}
	}
	network.parameters = network.sizes.allocateParameters()
	for i, layer := range network.layers {
		for _, tensor := range layer.tensors {
			copy(tensor.viewIn(&network.parameters).Data, description.Layers[i].FindTensor(tensor.name).Values)
		}
	}
	return network, nil
}

func (l layerLayout) validateTensors(storedLayer Layer) error {
	if len(storedLayer.Tensors) != len(l.tensors) {
		return fmt.Errorf("layer has %d tensors, expected %d", len(storedLayer.Tensors), len(l.tensors))
	}
	for _, expected := range l.tensors {
		actual := storedLayer.FindTensor(expected.name)
		if actual.Rows != expected.rows || actual.Cols != expected.cols || len(actual.Values) != expected.rows*expected.cols {
			return fmt.Errorf("tensor %q is missing or is not %d×%d", expected.name, expected.rows, expected.cols)
		}
		if !areAllFinite(actual.Values) {
			return fmt.Errorf("tensor %q contains a value that is not finite", expected.name)
		}
		if expected.name == varianceName && slices.Min(actual.Values) < 0 {
			return fmt.Errorf("tensor %q contains a negative value", expected.name)
		}
	}
	return nil
}

func isFinite(value float64) bool { return math.Abs(value) <= math.MaxFloat64 }

func areAllFinite(values []float32) bool {
	return !slices.ContainsFunc(values, func(value float32) bool { return !isFinite(float64(value)) })
}
