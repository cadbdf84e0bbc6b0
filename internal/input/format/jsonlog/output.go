package jsonlog

import (
	"strings"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// Output collects the records of one block.
type Output struct {
	*source.Output
	decoder  Decoder
	listKeys []string
	// line is the current document's line number. lines holds the document line number of each
	// record.
	line  int64
	lines []int64
}

// NextLine registers a record and returns its provisional line number. renumberLines corrects it
// once the preceding blocks are complete.
func (o *Output) NextLine() int64 {
	o.lines = append(o.lines, o.line)
	return int64(len(o.lines))
}

// Decode decodes the documents in text. A [Decoder] calls it, with a separate scanner, for
// documents embedded in another document.
func (o *Output) Decode(scanner *fastjson.Scanner, text []byte) error {
	if hasTooManyValues(text) {
		o.SkipMalformed(o.NextLine(), "JSON with too many values", "", text)
		return nil
	}
	scanner.InitBytes(text)
	for scanner.Next() {
		if err := o.decodeValue(scanner.Value(), text); err != nil {
			return err
		}
	}
	if err := scanner.Error(); err != nil && strings.Contains(err.Error(), "too big depth") {
		o.SkipMalformed(o.NextLine(), "JSON nested over 300 deep", "", text)
	} else if err != nil {
		o.SkipMalformed(o.NextLine(), "bad JSON", "", text)
	}
	return nil
}

// maxValues bounds the memory of a parsed document, at over 100 bytes per value. An Azure
// document of [MaxDocumentBytes] has 800,000 values.
const maxValues = 1 << 20

func hasTooManyValues(text []byte) bool {
	valueCount := 0
	for offset := 0; len(text) > maxValues && offset < len(text) && valueCount <= maxValues; offset++ {
		switch text[offset] {
		case ',', '[', '{':
			valueCount++
		case '"':
			offset = findClosingQuote(text, offset+1)
			if offset < 0 {
				return false
			}
		}
	}
	return valueCount > maxValues
}

func (o *Output) decodeValue(document *fastjson.Value, text []byte) error {
	if document.Type() == fastjson.TypeObject {
		list := o.findList(document)
		if list == nil {
			return o.decoder(document, o)
		}
		document = list
	}
	if document.Type() != fastjson.TypeArray {
		o.SkipMalformed(o.NextLine(), "bad JSON", "", text)
	}
	for _, element := range document.GetArray() {
		if err := o.decodeValue(element, text); err != nil {
			return err
		}
	}
	return nil
}

func (o *Output) findList(object *fastjson.Value) *fastjson.Value {
	for _, key := range o.listKeys {
		if list := object.Get(key); list != nil && list.Type() == fastjson.TypeArray {
			return list
		}
	}
	return nil
}

// renumberLines assigns each record its document's line number or, if that is already used, the
// next unused number. It takes the last line number of the previous block and returns that of
// this block.
func (o *Output) renumberLines(lastLine int64) int64 {
	for i, line := range o.lines {
		lastLine = max(line, lastLine+1)
		o.lines[i] = lastLine
	}
	for i := range o.Flows {
		o.Flows[i].Line = o.lines[o.Flows[i].Line-1]
	}
	for i := range o.NameRecords {
		o.NameRecords[i].Line = o.lines[o.NameRecords[i].Line-1]
	}
	for i, line := range o.SkippedLines {
		o.SkippedLines[i] = o.lines[line-1]
	}
	for i := range o.Examples {
		o.Examples[i].Line = o.lines[o.Examples[i].Line-1]
	}
	return lastLine
}
