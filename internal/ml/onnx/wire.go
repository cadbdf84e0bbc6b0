package onnx

import "google.golang.org/protobuf/encoding/protowire"

// message is an encoded protocol buffer. Its methods append a field.
type message []byte

func (m message) appendInteger(field protowire.Number, value int64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

func (m message) appendBytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) appendString(field protowire.Number, value string) message {
	return m.appendBytes(field, []byte(value))
}

// Field numbers of onnx.proto, named by message and field.
const (
	modelIRVersion, modelProducer, modelGraph, modelOpset, modelMetadata = 1, 2, 7, 8, 14

	graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12

	nodeInput, nodeOutput, nodeOperator, nodeAttribute, nodeDomain = 1, 2, 4, 5, 7

	attributeName    = 1
	attributeFloat   = 2
	attributeInt     = 3
	attributeInts    = 8
	attributeStrings = 9
	attributeType    = 20

	tensorDims, tensorDataType, tensorStringData, tensorName, tensorRawData = 1, 2, 6, 8, 9

	valueName, valueType           = 1, 2
	typeTensor                     = 1
	tensorTypeElement, tensorShape = 1, 2
	shapeDimension                 = 1
	dimensionValue, dimensionName  = 1, 2
	opsetDomain, opsetVersion      = 1, 2
	entryKey, entryValue           = 1, 2
)

// Values of AttributeProto.AttributeType.
const floatAttribute, intAttribute, intsAttribute, stringsAttribute = 1, 2, 7, 8
