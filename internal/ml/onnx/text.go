package onnx

// mlDomain holds LabelEncoder, the only way to compare strings before opset 19.
const mlDomain, mlOpset = "ai.onnx.ml", 2

// AddStringInput declares an input of width strings per row.
func (g *Graph) AddStringInput(name string, width int) Value {
	return g.addTypedInput(name, String, width)
}

// AddStrings adds a constant vector of strings.
func (g *Graph) AddStrings(values []string) Value {
	result := g.newValue("constant")
	tensor := message{}.appendInteger(tensorDims, int64(len(values))).
		appendInteger(tensorDataType, int64(String)).
		appendString(tensorName, result.name)
	for _, value := range values {
		tensor = tensor.appendString(tensorStringData, value)
	}
	g.constants = g.constants.appendBytes(graphInitializer, tensor)
	return result
}

// AddOneHot encodes a column of strings as one column per element of names, plus a last column
// for any other string.
func (g *Graph) AddOneHot(column Value, names []string) Value {
	// The empty string maps to the last column, because the operator needs at least one key.
	keys := message{}.appendString(attributeName, "keys_strings").appendInteger(attributeType, stringsAttribute)
	indices := make([]int, len(names)+1)
	for i, name := range append(names[:len(names):len(names)], "") {
		keys = keys.appendString(attributeStrings, name)
		indices[i] = i
	}
	index := g.newValue("LabelEncoder")
	g.addNode(mlDomain, "LabelEncoder", []Value{column}, index,
		[]Attribute{{keys}, NewIntsAttribute("values_int64s", indices...), NewIntAttribute("default_int64", len(names))})
	g.usesML = true
	return g.AddCast(g.AddOp("Equal", index, g.AddInts(indices...)), Float)
}
