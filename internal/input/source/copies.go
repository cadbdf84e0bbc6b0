package source

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const reasonCopied = "already read from another file"

// maxCopyCandidates bounds the earlier inputs with the same first record that an input is compared
// with.
const maxCopyCandidates = 4

// copyDetector finds inputs whose decompressed content equals, extends or is a prefix of an earlier
// input's. Only inputs with equal first records are compared, by reading them again, so other inputs
// cost nothing.
type copyDetector struct {
	inputsByFirstRecord map[recordKey][]*inputIdentity
	// digestsByObject caches the digests of each object's files, by name.
	digestsByObject map[string]map[string]contentDigest
	// current is nil until the current input has produced a record. copiedLineCount is the number of its
	// leading lines that an earlier input also has.
	current         *inputIdentity
	copiedLineCount int64
}

// recordKey identifies a record independently of the run's interned IDs.
type recordKey struct {
	src, dst         flow.Addr
	start, end, line int64
	bytes, rowHash   uint64
	srcPort, dstPort uint16
}

type inputIdentity struct {
	object Object
	name   string
	// lastLine is the highest line number of the input's records.
	lastLine int64
}

type contentDigest struct {
	size int64
	hash xxh3.Uint128
}

func (c *copyDetector) beginInput() {
	c.current = nil
	c.copiedLineCount = 0
}

// dropCopiedRecords removes the records of entry that an earlier input has delivered, and counts them
// as skipped.
func (c *copyDetector) dropCopiedRecords(ctx context.Context, entry *queueEntry, object Object) {
	output := entry.output
	for batch := range output.allBatches {
		if len(batch.Flows)+len(batch.NameRecords) == 0 {
			continue
		}
		if c.current == nil {
			c.current = &inputIdentity{object: object, name: entry.input.Name}
			c.compareWithEarlierInputs(ctx, newRecordKey(batch), entry)
		}
		c.current.lastLine = max(c.current.lastLine, findLastLine(batch))
		if c.copiedLineCount > 0 {
			output.dropLines(batch, c.copiedLineCount, entry.isCapture)
		}
	}
	if entry.isCapture && c.copiedLineCount > 0 {
		output.CountIgnored(reasonCopied, output.Records)
		output.Records = 0
		output.NameCount = 0
		output.Packets = 0
		output.Bytes = 0
	}
}

func findLastLine(batch *flow.Batch) (line int64) {
	if count := len(batch.Flows); count > 0 {
		line = batch.Flows[count-1].Line
	}
	if count := len(batch.NameRecords); count > 0 {
		line = max(line, batch.NameRecords[count-1].Line)
	}
	return line
}

// dropLines removes the records of batch up to lastLine.
func (o *Output) dropLines(batch *flow.Batch, lastLine int64, isCapture bool) {
	batch.NameRecords = slices.DeleteFunc(batch.NameRecords, func(record flow.NameRecord) bool {
		if record.Line <= lastLine && record.Kind != flow.DNSAnswer && !isCapture {
			o.NameCount--
			o.CountIgnored(reasonCopied, 1)
		}
		return record.Line <= lastLine
	})
	batch.SkippedLines = slices.DeleteFunc(batch.SkippedLines, func(line int64) bool { return line <= lastLine })
	originalCount := len(batch.Flows)
	batch.Filter(func(i int) bool {
		record := &batch.Flows[i]
		if record.Line <= lastLine && !isCapture {
			o.Records--
			o.Packets -= record.Packets()
			o.Bytes -= record.Bytes()
		}
		return record.Line > lastLine
	})
	if !isCapture {
		o.CountIgnored(reasonCopied, uint64(originalCount-len(batch.Flows)))
	}
}

func newRecordKey(batch *flow.Batch) recordKey {
	if len(batch.Flows) == 0 {
		name := &batch.NameRecords[0]
		return recordKey{src: name.Client, dst: name.Server, start: name.Time, line: name.Line, srcPort: name.ClientPort}
	}
	record := &batch.Flows[0]
	key := recordKey{
		src: record.Src, dst: record.Dst, start: record.Start, line: record.Line,
		end: record.End, bytes: record.Bytes(), srcPort: record.SrcPort, dstPort: record.DstPort,
	}
	for _, value := range batch.Row(0) {
		key.rowHash = 31*key.rowHash + uint64(math.Float32bits(value))
	}
	return key
}

// compareWithEarlierInputs sets copiedLineCount for the current input, whose first record has key.
func (c *copyDetector) compareWithEarlierInputs(ctx context.Context, key recordKey, entry *queueEntry) {
	if c.current.object.Size < 0 { // a pipe cannot be read again
		return
	}
	if c.inputsByFirstRecord == nil {
		c.inputsByFirstRecord = make(map[recordKey][]*inputIdentity)
		c.digestsByObject = make(map[string]map[string]contentDigest)
	}
	candidates := c.inputsByFirstRecord[key]
	for _, earlier := range slices.Backward(candidates) {
		sizeDifference, isCopy := c.compareContents(ctx, c.current, earlier)
		switch {
		case !isCopy:
			continue
		case sizeDifference <= 0:
			c.copiedLineCount = math.MaxInt64
			entry.output.AddNote("It is a copy of all or the start of " + earlier.name + ", so its records were counted once.")
			return
		case entry.isCapture: // the flows of a capture are not ordered by frame
			entry.output.AddNote("It starts with a copy of " + earlier.name + ", whose packets were counted twice. Remove that file.")
		default:
			c.copiedLineCount = earlier.lastLine
			entry.output.AddNote("It starts with a copy of " + earlier.name + ", whose records were counted once.")
		}
		break
	}
	c.inputsByFirstRecord[key] = append(candidates[max(0, len(candidates)-maxCopyCandidates+1):], c.current)
}

// compareContents returns the size of left minus that of right, and whether the shorter is a prefix
// of the longer.
func (c *copyDetector) compareContents(ctx context.Context, left, right *inputIdentity) (sizeDifference int64, isCopy bool) {
	leftDigest := c.getDigest(ctx, left)
	rightDigest := c.getDigest(ctx, right)
	sizeDifference = leftDigest.size - rightDigest.size
	if sizeDifference > 0 {
		leftDigest = computeDigests(ctx, left.object, rightDigest.size)[left.name]
	} else if sizeDifference < 0 {
		rightDigest = computeDigests(ctx, right.object, leftDigest.size)[right.name]
	}
	return sizeDifference, leftDigest == rightDigest && leftDigest.size > 0
}

func (c *copyDetector) getDigest(ctx context.Context, input *inputIdentity) contentDigest {
	if c.digestsByObject[input.object.Name] == nil {
		c.digestsByObject[input.object.Name] = computeDigests(ctx, input.object, math.MaxInt64)
	}
	return c.digestsByObject[input.object.Name][input.name]
}

// computeDigests hashes up to maxBytes of each file in object. It omits a file that cannot be read.
func computeDigests(ctx context.Context, object Object, maxBytes int64) map[string]contentDigest {
	format := &digestFormat{maxBytes: maxBytes, digests: make(map[string]contentDigest)}
	if _, err := ReadObjects(ctx, []Object{object}, Options{Formats: []Format{format}, Names: new(flow.Names)}, nil); err != nil {
		return nil // the format may still be running
	}
	return format.digests
}

// digestFormat is a [Format] that hashes each input instead of parsing it.
type digestFormat struct {
	maxBytes int64
	digests  map[string]contentDigest
}

func (*digestFormat) Name() string                  { return "digest" }
func (*digestFormat) CanRead([]byte, *Options) bool { return true }

func (f *digestFormat) Read(_ context.Context, input *Input) error {
	hasher := xxh3.New()
	size, err := io.Copy(hasher, io.LimitReader(input, f.maxBytes))
	if _, isRepeated := f.digests[input.Name]; isRepeated { // an archive may hold two files of one name
		f.digests[input.Name] = contentDigest{}
	} else if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		f.digests[input.Name] = contentDigest{size, hasher.Sum128()}
	}
	return err
}
