package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

// MaxLineLength is the maximum line length in bytes. The widest tables have lines of a few
// thousand bytes.
const MaxLineLength = 1 << 20

// blockSize is large enough to amortize scheduling, and small enough for a block and its flows
// to fit in a core's cache.
const blockSize = 384 << 10

// Block is a sequence of complete lines.
type Block struct {
	// Text ends in a newline, which is appended if the last line lacks one. BlockPadding bytes
	// beyond its length are readable. The parser may modify Text, which is reused after the parser
	// returns.
	Text []byte
	// Line is the 1-based number of the first line, and Offset is its input offset.
	Line, Offset int64
	// MissingNewline reports that the final newline was appended.
	MissingNewline bool
}

// BlockPadding lets a parser load full vectors past the end of a Block.
const BlockPadding = 128

var blockPool = sync.Pool{New: func() any {
	buffer := make([]byte, blockSize+BlockPadding+1)
	return &buffer
}}

// ReadLines reads the rest of the input in blocks of complete lines. It calls newParser for each
// block in order, and runs the returned function with [Input.Go]. A line longer than
// maxLineLength bytes is an error.
func (input *Input) ReadLines(ctx context.Context, maxLineLength int, newParser func(Block) func(*Output) error) error {
	var rest []byte // the incomplete last line of the previous block
	crLineEndings := input.bytesConsumed.Load() == 0 && UsesCRLineEndings(input.Head())
	for line := int64(1); ; {
		buffer := blockPool.Get().(*[]byte)
		block := Block{Line: line, Offset: input.bytesConsumed.Load() - int64(len(rest))}
		text, err := input.fillBuffer(buffer, rest, maxLineLength, crLineEndings)
		if errors.Is(err, errLineTooLong) {
			return fmt.Errorf("line %d is longer than the limit of %d bytes; is this a text file?", line, maxLineLength)
		}
		completeLength := bytes.LastIndexByte(text, '\n') + 1
		if err == nil {
			completeLength = findUnquotedBoundary(text[:completeLength])
		}
		block.Text = text[:completeLength]
		rest = append(rest[:0], text[completeLength:]...)
		end := block.Offset + int64(completeLength)
		if err == io.EOF && len(rest) > 0 { //nolint:errorlint // io.EOF is never wrapped
			text = append(text, '\n')
			block.Text = text
			block.MissingNewline = true
			end = input.bytesConsumed.Load()
		}
		line += int64(bytes.Count(block.Text, []byte{'\n'}))
		if len(block.Text) > 0 {
			parse := newParser(block)
			submitErr := input.Go(ctx, func(output *Output) error {
				defer blockPool.Put(buffer)
				err := parse(output)
				output.Offset = end
				return err
			})
			if submitErr != nil {
				return submitErr
			}
		}
		if err == io.EOF { //nolint:errorlint // io.EOF is never wrapped
			return nil
		} else if err != nil {
			return err
		}
	}
}

var errLineTooLong = errors.New("line too long")

// fillBuffer copies rest to buffer and reads about one block, or more until the text contains a
// newline.
func (input *Input) fillBuffer(buffer *[]byte, rest []byte, maxLineLength int, crLineEndings bool) (text []byte, err error) {
	text = rest
	for size := len(rest) + blockSize/2; ; size *= 2 {
		size = max(size, blockSize)
		if len(*buffer) < size+BlockPadding+1 {
			*buffer = make([]byte, size+BlockPadding+1)
		}
		length := copy(*buffer, text)
		for length < size && err == nil {
			var byteCount int
			byteCount, err = input.Read((*buffer)[length:size])
			length += byteCount
		}
		text = (*buffer)[:length]
		if crLineEndings {
			copy(text, bytes.ReplaceAll(text, []byte{'\r'}, []byte{'\n'}))
		}
		firstNewline := bytes.IndexByte(text, '\n')
		if firstNewline > maxLineLength || firstNewline < 0 && length > maxLineLength {
			return nil, errLineTooLong
		}
		if firstNewline >= 0 || err != nil {
			return text, err
		}
	}
}

// UsesCRLineEndings reports whether head has carriage-return line endings, which
// [Input.ReadLines] converts to newlines.
func UsesCRLineEndings(head []byte) bool {
	return bytes.IndexByte(head, '\n') < 0 && bytes.IndexByte(head, '\r') >= 0
}

// findUnquotedBoundary returns an end offset for text that does not split a multi-line quoted
// cell. A quote left open for over maxQuotedBytes is treated as a literal character.
func findUnquotedBoundary(text []byte) int {
	const maxQuotedBytes = 4 << 10
	quote := []byte{'"'}
	quoteCount := bytes.Count(text, quote)
	end := len(text)
	for quoteCount%2 == 1 {
		start := bytes.LastIndexByte(text[:end-1], '\n') + 1
		if start == 0 || len(text)-start > maxQuotedBytes {
			return len(text)
		}
		quoteCount -= bytes.Count(text[start:end], quote)
		end = start
	}
	return end
}
