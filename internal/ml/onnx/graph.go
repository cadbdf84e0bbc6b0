// Package onnx writes computation graphs as ONNX models.
//
// A [Graph] is built in topological order: add inputs, operators or whole networks, and outputs,
// then call [Graph.Bytes]. Inputs and outputs have one row per record, and any number of rows.
// Operators are those of opset 17; the builder does not check their names or shapes.
package onnx

import (
	"encoding/binary"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Opset 17 and IR version 8 date from 2022, so that older runtimes read them too.
const opset, irVersion = 17, 8

// Type is a tensor's element type, numbered as in TensorProto.DataType.
type Type int64

// The element types.
const (
	Float  Type = 1
	Int64  Type = 7
	String Type = 8
	Double Type = 11
)

// Value is a tensor in a graph.
type Value struct{ name string }

// Graph is a model under construction.
type Graph struct {
	name                                        string
	nodes, constants, inputs, outputs, metadata message
	valueCount                                  int
	usesML                                      bool
}

// NewGraph returns an empty graph.
func NewGraph(name string) *Graph { return &Graph{name: name} }

// AddInput declares an input of width floats per row.
func (g *Graph) AddInput(name string, width int) Value { return g.addTypedInput(name, Float, width) }

func (g *Graph) addTypedInput(name string, elementType Type, width int) Value {
	g.inputs = g.inputs.appendBytes(graphInput, encodeValueInfo(name, elementType, []int{width}))
	return Value{name}
}

// AddOutput declares value as an output. rowShape is its shape without the row dimension, and is
// empty for one value per row.
func (g *Graph) AddOutput(name string, value Value, elementType Type, rowShape ...int) {
	g.addNode("", "Identity", []Value{value}, Value{name}, nil)
	g.outputs = g.outputs.appendBytes(graphOutput, encodeValueInfo(name, elementType, rowShape))
}

// AddMetadata adds a metadata entry, such as the column names. Each key may be used once.
func (g *Graph) AddMetadata(key, value string) {
	g.metadata = g.metadata.appendBytes(modelMetadata, message{}.appendString(entryKey, key).appendString(entryValue, value))
}

// Bytes returns the contents of an .onnx file.
func (g *Graph) Bytes() []byte {
	graph := append(message{}, g.nodes...).appendString(graphName, g.name)
	graph = append(append(append(graph, g.constants...), g.inputs...), g.outputs...)
	model := message{}.appendInteger(modelIRVersion, irVersion).appendString(modelProducer, "flowsieve").
		appendBytes(modelGraph, graph).appendBytes(modelOpset, message{}.appendInteger(opsetVersion, opset))
	if g.usesML {
		model = model.appendBytes(modelOpset, message{}.appendString(opsetDomain, mlDomain).appendInteger(opsetVersion, mlOpset))
	}
	return append(model, g.metadata...)
}

// AddOp adds an operator that has one output.
func (g *Graph) AddOp(operator string, inputs ...Value) Value {
	return g.AddOpWithAttributes(operator, inputs)
}

// AddOpWithAttributes is [Graph.AddOp] for an operator with attributes.
func (g *Graph) AddOpWithAttributes(operator string, inputs []Value, attributes ...Attribute) Value {
	output := g.newValue(operator)
	g.addNode("", operator, inputs, output, attributes)
	return output
}

// AddCast converts a tensor's elements.
func (g *Graph) AddCast(value Value, targetType Type) Value {
	return g.AddOpWithAttributes("Cast", []Value{value}, NewIntAttribute("to", int(targetType)))
}

// SelectColumns returns the given columns of a matrix, in the given order.
func (g *Graph) SelectColumns(matrix Value, columns ...int) Value {
	return g.AddOpWithAttributes("Gather", []Value{matrix, g.AddInts(columns...)}, NewIntAttribute("axis", 1))
}

// AddFloats adds a constant of the given shape, or a vector if shape is empty.
func (g *Graph) AddFloats(values []float32, shape ...int) Value {
	if shape == nil {
		shape = []int{len(values)}
	}
	return addConstant(g, Float, values, shape)
}

// AddScalar adds a constant of one float and no dimensions.
func (g *Graph) AddScalar(value float32) Value { return addConstant(g, Float, []float32{value}, nil) }

// AddInts adds a constant int64 vector, for use as a shape, axes or indices.
func (g *Graph) AddInts(values ...int) Value {
	int64Values := make([]int64, len(values))
	for i, value := range values {
		int64Values[i] = int64(value)
	}
	return addConstant(g, Int64, int64Values, []int{len(values)})
}

func addConstant[T float32 | int64](graph *Graph, elementType Type, values []T, shape []int) Value {
	value := graph.newValue("constant")
	var tensor message
	for _, size := range shape {
		tensor = tensor.appendInteger(tensorDims, int64(size))
	}
	rawBytes, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for variable-size types
	tensor = tensor.appendInteger(tensorDataType, int64(elementType)).
		appendString(tensorName, value.name).
		appendBytes(tensorRawData, rawBytes)
	graph.constants = graph.constants.appendBytes(graphInitializer, tensor)
	return value
}

func (g *Graph) newValue(namePrefix string) Value {
	g.valueCount++
	return Value{fmt.Sprint(namePrefix, "_", g.valueCount)}
}

func (g *Graph) addNode(domain, operator string, inputs []Value, output Value, attributes []Attribute) {
	var node message
	for _, input := range inputs {
		node = node.appendString(nodeInput, input.name)
	}
	node = node.appendString(nodeOutput, output.name).appendString(nodeOperator, operator)
	if domain != "" {
		node = node.appendString(nodeDomain, domain)
	}
	for _, attribute := range attributes {
		node = node.appendBytes(nodeAttribute, attribute.encoded)
	}
	g.nodes = g.nodes.appendBytes(graphNode, node)
}

func encodeValueInfo(name string, elementType Type, rowShape []int) message {
	shape := message{}.appendBytes(shapeDimension, message{}.appendString(dimensionName, "rows"))
	for _, size := range rowShape {
		shape = shape.appendBytes(shapeDimension, message{}.appendInteger(dimensionValue, int64(size)))
	}
	tensor := message{}.appendInteger(tensorTypeElement, int64(elementType)).appendBytes(tensorShape, shape)
	return message{}.appendString(valueName, name).appendBytes(valueType, message{}.appendBytes(typeTensor, tensor))
}

// Attribute is a constant parameter of an operator.
type Attribute struct{ encoded message }

// NewIntAttribute returns an attribute of one integer.
func NewIntAttribute(name string, value int) Attribute {
	encodedMessage := message{}.appendString(attributeName, name).appendInteger(attributeInt, int64(value))
	return Attribute{encodedMessage.appendInteger(attributeType, intAttribute)}
}

// NewIntsAttribute returns an attribute of a list of integers.
func NewIntsAttribute(name string, values ...int) Attribute {
	encodedMessage := message{}.appendString(attributeName, name)
	for _, value := range values {
		encodedMessage = encodedMessage.appendInteger(attributeInts, int64(value))
	}
	return Attribute{encodedMessage.appendInteger(attributeType, intsAttribute)}
}

// NewFloatAttribute returns an attribute of one float.
func NewFloatAttribute(name string, value float32) Attribute {
	encodedBytes := protowire.AppendTag(message{}.appendString(attributeName, name), attributeFloat, protowire.Fixed32Type)
	return Attribute{message(protowire.AppendFixed32(
		encodedBytes, math.Float32bits(value),
	)).appendInteger(attributeType, floatAttribute)}
}
