package cloudwatch

import (
	"bytes"
	"context"
	"regexp"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// A listing is a text export with one event per line and the message in one cell: the console's
// CSV, which has a header, or the CLI's --output text.
var (
	listingStartPattern = regexp.MustCompile(`^(EVENTS\t|("?@?\w+"?,)*"?@?message"?(,"?@?\w+"?)*\r?\n)`)
	flowMessagePattern  = regexp.MustCompile(`(^|[\s,"])(eni|tgw|vpc)-\w+ `)
)

func isListing(head []byte) bool {
	const maxProbeBytes = 4 << 10
	head = head[:min(len(head), maxProbeBytes)]
	return listingStartPattern.Match(head) && flowMessagePattern.Match(head)
}

func readListing(ctx context.Context, input *source.Input, newDecoder func() *decoder) error {
	hasHeader := !bytes.HasPrefix(input.Head(), []byte("EVENTS"))
	return input.ReadLines(ctx, source.MaxLineLength, func(block source.Block) func(*source.Output) error {
		return func(output *source.Output) error {
			eventDecoder := newDecoder()
			lineNumber := block.Line - 1
			nextLine := func() int64 { return lineNumber }
			for text := range bytes.Lines(block.Text) {
				lineNumber++
				if lineNumber == 1 && hasHeader || len(bytes.TrimSpace(text)) == 0 {
					continue
				}
				if err := eventDecoder.decodeMessage(findMessageCell(text), output, nextLine); err != nil {
					return err
				}
			}
			return nil
		}
	})
}

// findMessageCell returns the cell with the most spaces. A flow record contains no comma, tab or
// quote.
func findMessageCell(line []byte) (longestBytes []byte) {
	maxSpaceCount := 0
	for cell := range bytes.FieldsFuncSeq(line, func(char rune) bool { return char == ',' || char == '\t' || char == '"' }) {
		if spaceCount := bytes.Count(cell, []byte{' '}); spaceCount > maxSpaceCount {
			longestBytes = cell
			maxSpaceCount = spaceCount
		}
	}
	return longestBytes
}
