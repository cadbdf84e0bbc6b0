// Package jsonlog reads logs of JSON documents in parallel and in bounded memory. Documents may
// be newline-delimited, pretty-printed, concatenated, or elements of an array of any length.
//
// A [Decoder] interprets each document, usually by extracting [Columns] for a tabular dialect.
// [Format] does this for any table.
package jsonlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// MaxDocumentBytes limits the size of a document or list element. The largest in practice are
// Azure's per-interface, per-minute records, at 80 bytes per flow.
const MaxDocumentBytes = 64 << 20

// blockSize is the approximate number of bytes in one decoding task.
const blockSize = 256 << 10

// Log configures the reader for one log type.
type Log struct {
	// RecordDescription describes the records in error messages, such as "VPC flow records".
	RecordDescription string
	// ListKeys are the keys under which a wrapper object holds an array of documents.
	ListKeys []string
	// NumberRecords uses record numbers as line numbers, for logs with many records per document.
	NumberRecords bool
	// OnBlock, if set, is called with each block in order, before the block is decoded.
	OnBlock func(text []byte)
	// NewDecoder returns a Decoder for use by one goroutine.
	NewDecoder func() Decoder
	// newFastPath, if set, returns a fastPath for use by one goroutine.
	newFastPath func() fastPath
}

// A fastPath tries to decode a document from its text, and reports whether it did.
type fastPath func(text []byte, output *Output) (handled bool, err error)

// worker holds the decoding state of one goroutine.
type worker struct {
	decoder  Decoder
	fastPath fastPath
}

func (l *Log) newWorker() any {
	if l.newFastPath == nil {
		return &worker{l.NewDecoder(), func([]byte, *Output) (bool, error) { return false, nil }}
	}
	return &worker{l.NewDecoder(), l.newFastPath()}
}

// A Decoder adds the records of document to output. An error aborts the input.
type Decoder func(document *fastjson.Value, output *Output) error

// Read reads input to its end. It returns [source.ErrNoFlows] if no document is a record of this
// log type.
func (l *Log) Read(ctx context.Context, input *source.Input) error {
	logReader := &reader{Log: l, input: input, framer: newFramer(input.Head(), l.ListKeys), lastLine: make(chan int64, 1)}
	logReader.workers.New = l.newWorker
	logReader.lastLine <- 0
	err := logReader.readBlocks(ctx)
	if <-logReader.lastLine == 0 && err == nil && !logReader.failed.Load() {
		return fmt.Errorf("the file %w: no JSON documents are %s", source.ErrNoFlows, l.RecordDescription)
	}
	return err
}

type reader struct {
	*Log
	input   *source.Input
	framer  *framer
	workers sync.Pool
	// lastLine receives the line number of the last record in the submitted blocks.
	lastLine chan int64
	failed   atomic.Bool
}

// block is a sequence of documents and the buffers for decoding them.
type block struct {
	text    []byte
	spans   []span
	scanner fastjson.Scanner
	output  Output
}

var blockPool = sync.Pool{New: func() any { return new(block) }}

func (r *reader) readBlocks(ctx context.Context) error {
	var rest []byte
	for offset := int64(0); ; {
		textBlock := blockPool.Get().(*block)
		// Doubling the read size keeps framing linear in the length of a long document.
		err := textBlock.fillBuffer(r.input, rest, min(max(blockSize, 2*len(rest)), MaxDocumentBytes+1))
		var consumed int
		textBlock.spans, consumed = r.framer.appendSpans(textBlock.spans[:0], textBlock.text, err == io.EOF) //nolint:errorlint // io.EOF is never wrapped
		rest = append(rest[:0], textBlock.text[consumed:]...)
		offset += int64(consumed)
		if submitErr := r.submitBlock(ctx, textBlock, offset); submitErr != nil {
			return submitErr
		}
		atEOF := errors.Is(err, io.EOF)
		if atEOF && len(rest) > 0 && rest[0] != '{' && r.framer.byLine {
			r.input.Output.CountIgnored("text after the last record", 1)
			return nil
		}
		if stopErr := r.framer.checkRemainder(rest, atEOF); stopErr != nil || atEOF {
			return stopErr
		}
		if err != nil {
			return err
		}
	}
}

// fillBuffer sets the block's text to rest, then reads from input until it has size bytes.
func (b *block) fillBuffer(input io.Reader, rest []byte, size int) (err error) {
	b.text = append(slices.Grow(b.text[:0], size), rest...)
	for len(b.text) < size && err == nil {
		var byteCount int
		byteCount, err = input.Read(b.text[len(b.text):size])
		b.text = b.text[:len(b.text)+byteCount]
	}
	return err
}

// submitBlock starts decoding a block in another goroutine.
func (r *reader) submitBlock(ctx context.Context, textBlock *block, end int64) error {
	if len(textBlock.spans) == 0 {
		blockPool.Put(textBlock)
		return nil
	}
	if r.OnBlock != nil {
		r.OnBlock(textBlock.text[:textBlock.spans[len(textBlock.spans)-1].end])
	}
	previousLastLine := r.lastLine
	nextLastLine := make(chan int64, 1)
	isLarge := len(textBlock.text) > 4*blockSize
	err := r.input.Go(ctx, func(output *source.Output) error {
		err := r.decodeBlock(textBlock, output)
		if err != nil {
			r.failed.Store(true)
		}
		output.Offset = end
		nextLastLine <- textBlock.output.renumberLines(<-previousLastLine)
		if !isLarge {
			blockPool.Put(textBlock)
		}
		return err
	})
	if err != nil {
		return err
	}
	r.lastLine = nextLastLine
	if isLarge { // wait for a large block, so that memory use does not scale with the core count
		nextLastLine <- <-nextLastLine
	}
	return nil
}

func (r *reader) decodeBlock(textBlock *block, output *source.Output) error {
	blockWorker := r.workers.Get().(*worker)
	defer r.workers.Put(blockWorker)
	textBlock.output = Output{Output: output, decoder: blockWorker.decoder, listKeys: r.ListKeys, lines: textBlock.output.lines[:0]}
	for _, document := range textBlock.spans {
		if !r.NumberRecords {
			textBlock.output.line = document.line
		}
		isHandled, err := blockWorker.fastPath(textBlock.text[document.start:document.end], &textBlock.output)
		if !isHandled {
			err = textBlock.output.Decode(&textBlock.scanner, textBlock.text[document.start:document.end])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
