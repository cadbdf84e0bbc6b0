package source

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
)

// ErrEmpty is the error for a file that contains only whitespace.
var ErrEmpty = errors.New("the file is empty")

// errOnlyNULs is the error for a file that a crash may have zeroed.
var errOnlyNULs = fmt.Errorf("%w except for NUL bytes", ErrEmpty)

// ErrUnknownFormat is wrapped by the error for a file that has no known format and does not
// resemble a flow log.
var ErrUnknownFormat = errors.New("no known format")

// parseContent reads input with the format named formatName or, if that is empty, with the detected
// one.
func (input *Input) parseContent(ctx context.Context, formatName string) error {
	format, err := detectFormat(input.Head(), formatName, input.Options)
	if errors.Is(err, ErrEmpty) && input.stream.hasLeadingNULs {
		return errOnlyNULs
	} else if err != nil {
		return err
	}
	input.Format = format.Name()
	return format.Read(ctx, input)
}

// unsupportedFormats maps the magic numbers of files that may hold flows to advice.
var unsupportedFormats = []struct{ magic, advice string }{
	{"\xfd7zXZ", "xz is not supported; decompress the file, or pipe it to standard input (-)"},
	{"7z\xbc\xaf", "7z is not supported; decompress the file, or pipe it to standard input (-)"},
	{"\x0c\xa5", adviceNfcapd},
	{"\xa5\x0c", adviceNfcapd},
}

const adviceNfcapd = "nfcapd's binary format is not supported; convert the file with `nfdump -r FILE -o csv`"

func detectFormat(head []byte, formatName string, options *Options) (Format, error) {
	if len(bytes.TrimSpace(head)) == 0 && len(head) < HeadSize {
		return nil, ErrEmpty
	}
	for _, unsupported := range unsupportedFormats {
		if bytes.HasPrefix(head, []byte(unsupported.magic)) {
			return nil, errors.New(unsupported.advice)
		}
	}
	if formatName != "" {
		return options.findFormat(formatName), nil
	}
	for _, format := range options.Formats {
		if format.CanRead(head, options) {
			return format, nil
		}
	}
	firstLine, rest, _ := bytes.Cut(bytes.TrimSpace(head), []byte{'\n'})
	hint := "if it contains flows, add a header line or set --input"
	if len(rest) == 0 && len(head) < HeadSize {
		hint = "no records follow that line"
	}
	err := fmt.Errorf("%w starts with %q; %s", ErrUnknownFormat, firstLine[:min(len(firstLine), maxExampleValueBytes)], hint)
	if resemblesFlowLog(head) {
		return nil, errors.New(err.Error()) // not wrapped, so that the file fails the run
	}
	return nil, err
}

// resemblesFlowLog reports whether most lines of head have two fields that are IP addresses, as in a
// flow log that has lost its header.
func resemblesFlowLog(head []byte) bool {
	const maxProbeBytes = 16 << 10
	isSeparator := func(char rune) bool { return char <= ' ' || strings.ContainsRune(`,;|"`, char) }
	var lineCount, recordCount int
	for line := range strings.Lines(string(head[:min(len(head), maxProbeBytes)])) {
		addressCount := 0
		for field := range strings.FieldsFuncSeq(line, isSeparator) {
			if _, err := netip.ParseAddr(field); err == nil {
				addressCount++
			}
		}
		lineCount++
		if addressCount >= 2 {
			recordCount++
		}
	}
	return 2*recordCount > lineCount
}

// maxWrapperDepth allows a log within a shipper's document within a search export.
const maxWrapperDepth = 3

// ReadWrapped reads the log that the input wraps, in that log's own format. unwrap runs in another
// goroutine and has returned when ReadWrapped does. It converts the input's bytes to the log's.
func (input *Input) ReadWrapped(ctx context.Context, unwrap func(outer io.Reader, inner io.Writer) error) error {
	if input.wrapperDepth == maxWrapperDepth {
		return fmt.Errorf("the log is within more than %d wrappers", maxWrapperDepth)
	}
	pipeReader, pipeWriter := io.Pipe()
	outerStream := input.stream
	innerStream := newStream(pipeReader)
	defer innerStream.close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		bufferedWriter := bufio.NewWriterSize(pipeWriter, HeadSize)
		err := unwrap(outerStream, bufferedWriter)
		pipeWriter.CloseWithError(cmp.Or(bufferedWriter.Flush(), err))
	}()
	input.stream = innerStream
	input.wrapperDepth++
	err := input.parseContent(ctx, "")
	input.wrapperDepth--
	input.stream = outerStream
	pipeReader.Close()
	<-done
	return cmp.Or(innerStream.err(), err)
}
