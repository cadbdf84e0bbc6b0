package jsonlog

import (
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Columns maps JSON paths to the cells of a row. It is safe for concurrent use.
type Columns struct {
	// Names holds the dot-separated paths.
	Names []string
	root  pathNode
}

// pathNode is a node of the path tree. column is -1 if no path ends at the node.
type pathNode struct {
	key      string
	column   int
	children []pathNode
}

// NewColumns returns the columns at paths such as "flow.start".
func NewColumns(paths ...string) *Columns {
	columns := new(Columns)
	for _, path := range paths {
		columns.addPath(strings.Split(path, "."))
	}
	return columns
}

// addPath adds a column for path, unless one exists.
func (c *Columns) addPath(path []string) {
	node := &c.root
	for _, key := range path {
		childIndex := slices.IndexFunc(node.children, func(node pathNode) bool { return node.key == key })
		if childIndex < 0 {
			childIndex = len(node.children)
			node.children = append(node.children, pathNode{key: key, column: -1})
		}
		node = &node.children[childIndex]
	}
	if node.column >= 0 {
		return
	}
	name := strings.Join(path, ".")
	node.column = slices.Index(c.Names, name) // a dotted key and a nested key share one column
	if node.column < 0 {
		node.column = len(c.Names)
		c.Names = append(c.Names, name)
	}
}

// extractValues stores the values of object in values, indexed by column. Key order is usually
// stable, so each search starts after the previous match.
func (n *pathNode) extractValues(object *fastjson.Object, values []*fastjson.Value) {
	nextIndex := 0
	object.Visit(func(key []byte, value *fastjson.Value) {
		for range n.children {
			child := &n.children[nextIndex]
			nextIndex++
			if nextIndex == len(n.children) {
				nextIndex = 0
			}
			if child.key != string(key) {
				continue
			}
			if elements := value.GetArray(); len(elements) == 1 { // search engines return every field as a list
				value = elements[0]
			}
			if child.children != nil && value.Type() == fastjson.TypeObject {
				child.extractValues(value.GetObject(), values)
			}
			if child.column >= 0 {
				values[child.column] = value
			}
			return
		}
	})
}

// rowExtractor converts parsed documents to rows. It is not safe for concurrent use.
type rowExtractor struct {
	columns *Columns
	values  []*fastjson.Value
	buffer  []byte
}

func (c *Columns) newRowExtractor() rowExtractor {
	return rowExtractor{columns: c, values: make([]*fastjson.Value, len(c.Names))}
}

func (e *rowExtractor) fillRow(row *cell.Row, document *fastjson.Value) {
	clear(e.values)
	e.columns.root.extractValues(document.GetObject(), e.values)
	row.Reset()
	for _, value := range e.values {
		switch {
		case value == nil:
			row.Append(nil)
		case value.Type() == fastjson.TypeString:
			row.Append(value.GetStringBytes())
		case value.Type() == fastjson.TypeNull:
			row.Append(nil)
		default: // numbers keep their original text, and therefore their precision
			e.buffer = value.MarshalTo(e.buffer[:0])
			row.Append(e.buffer)
		}
	}
}

// Table reads documents as the rows of a dialect.
type Table struct {
	columns *Columns
	mapping *tabular.Mapping
	// rowFilter, if set, reports whether a row belongs to this table rather than another log in the
	// same stream.
	rowFilter func(*cell.Row) bool
}

// NewTable maps columns with dialect, and records the mapping in the description of input.
func NewTable(input *source.Input, columns *Columns, dialect *tabular.Dialect) (Table, error) {
	mapping, err := dialect.NewMapping(tabular.NewHeader(columns.Names), input.Options)
	if err == nil {
		err = mapping.DescribeInput(input)
	}
	return Table{columns: columns, mapping: mapping}, err
}

// NewDecoder returns a Decoder that treats each document as a row.
func (t Table) NewDecoder() Decoder {
	extractor := t.columns.newRowExtractor()
	parser := t.mapping.AcquireParser()
	return func(document *fastjson.Value, output *Output) error {
		extractor.fillRow(&parser.Row, document)
		return t.parseRow(parser, output)
	}
}

// newFastPath returns a fastPath that decodes flat objects without the JSON parser.
func (t Table) newFastPath() fastPath {
	scanner := t.columns.newFlatScanner()
	parser := t.mapping.AcquireParser()
	return func(text []byte, output *Output) (bool, error) {
		if !scanner.fillRow(&parser.Row, text) {
			return false, nil
		}
		return true, t.parseRow(parser, output)
	}
}

func (t Table) parseRow(parser *tabular.Parser, output *Output) error {
	if t.rowFilter != nil && !t.rowFilter(&parser.Row) {
		output.CountIgnored("line of another log", 1)
		return nil
	}
	parser.BeginBatch(output.Output, 0)
	return parser.ParseRow(output.Output, output.NextLine())
}
