package history

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/detect/digest"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

// Sensors gives access to the histories of other processes.
type Sensors interface {
	// ListSensorNames returns the names of all sensors, sorted.
	ListSensorNames() []string
	// ListDuplicateFiles returns the [HashFileNames] of the files whose flows a sensor must omit, because another has them.
	ListDuplicateFiles(sensor string) []uint64
	// OpenSearch passes request to a sensor's [History.AnswerSearch], and returns what that
	// writes. Reading returns io.EOF only at the end of a complete answer.
	OpenSearch(ctx context.Context, sensor string, request []byte) (io.ReadCloser, error)
}

// HashFileNames returns a hash of each file name in names.
func HashFileNames(names *flow.Names) (hashes []uint64) {
	for i := range names.Files.Len() {
		hashes = append(hashes, hashFileName(names.Files.Get(flow.FileID(i+1))))
	}
	return hashes
}

// hashFileName hashes name as a segment stores it.
func hashFileName(name string) uint64 { return xxh3.HashString(strings.ToValidUTF8(name, "\ufffd")) }

// request is a search as it is sent to a sensor.
type request struct {
	Where string `cbor:"where"`
	// ReferenceTime resolves the relative times in Where.
	ReferenceTime   time.Time      `cbor:"reference_time"`
	Since           time.Time      `cbor:"since"`
	Until           time.Time      `cbor:"until"`
	IncludesOngoing bool           `cbor:"ongoing"`
	Home            []netip.Prefix `cbor:"home"`
	DuplicateFiles  []uint64       `cbor:"duplicate_files,omitempty"`
	// IsGrouped selects groups by Keys. Otherwise a positive Limit selects the
	// latest flows at or before Last, and 0 selects all flows.
	IsGrouped bool     `cbor:"grouped"`
	Keys      []string `cbor:"keys"`
	Limit     int      `cbor:"limit"`
	Last      position `cbor:"last"`
}

var requestEncoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()

func (s *Searcher) newRequest(query Query) *request {
	return &request{
		Where: query.Where.String(), ReferenceTime: query.Where.ReferenceTime(),
		Since: query.Since, Until: query.Until, IncludesOngoing: query.IncludesOngoing, Home: s.Home.Networks(),
	}
}

// An answer is a sequence of frames. Each is a 32-bit big-endian size, and either
// an encoded [digest.Envelope] of flows or a CBOR array of [encodedGroup].
const (
	maxFrameRows  = 1 << 13
	maxFrameBytes = 64 << 20
)

type encodedGroup struct {
	_                     struct{} `cbor:",toarray"`
	Key                   []byte
	Flows, Packets, Bytes uint64
	FirstSeen, LastSeen   int64
}

// searchAll runs searchLocal, and concurrently calls readAnswer with each sensor's answer
// to sent. It returns the first error of either, and the sensors whose answer failed.
func (s *Searcher) searchAll(
	ctx context.Context, sentRequest *request, searchLocal func(context.Context) error, readAnswer func(*answerReader) error,
) (missingSensors []string, err error) {
	if s.Sensors == nil {
		return nil, searchLocal(ctx)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return searchLocal(groupCtx) })
	sensorNames := s.Sensors.ListSensorNames()
	isComplete := make([]bool, len(sensorNames))
	for i, name := range sensorNames {
		group.Go(func() error {
			sensorRequest := *sentRequest
			sensorRequest.DuplicateFiles = s.Sensors.ListDuplicateFiles(name)
			encodedBytes, err := requestEncoder.Marshal(sensorRequest)
			if err != nil {
				return err
			}
			body, openErr := s.Sensors.OpenSearch(groupCtx, name, encodedBytes)
			if openErr != nil {
				return groupCtx.Err()
			}
			defer body.Close()
			answer := &answerReader{body: body}
			err = readAnswer(answer)
			isComplete[i] = answer.isComplete
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, name := range sensorNames {
		if !isComplete[i] {
			missingSensors = append(missingSensors, name)
		}
	}
	return missingSensors, ctx.Err()
}

// answerReader decodes a sensor's answer. It stops at a malformed or interrupted frame.
type answerReader struct {
	body       io.Reader
	isComplete bool
}

// readFrame returns the next frame, or false at the end of the answer or after a failure.
func (r *answerReader) readFrame() ([]byte, bool) {
	var size uint32
	err := binary.Read(r.body, binary.BigEndian, &size)
	r.isComplete = errors.Is(err, io.EOF)
	if err != nil || size > maxFrameBytes {
		return nil, false
	}
	frame, err := io.ReadAll(io.LimitReader(r.body, int64(size)))
	return frame, err == nil && len(frame) == int(size)
}

// readFlows calls visit with the flows of each frame, and returns only its errors.
func (r *answerReader) readFlows(names *flow.Names, visit func([]flow.Flow) error) error {
	for frame, ok := r.readFrame(); ok; frame, ok = r.readFrame() {
		envelope, decodeErr := digest.Decode(frame, names)
		if decodeErr != nil || len(envelope.Records) != 1 {
			break
		}
		if err := visit(envelope.Records[0].Flows); err != nil {
			return err
		}
	}
	return nil
}

// readGroups adds the groups to grouper, and reports whether the answer was complete.
func (r *answerReader) readGroups(grouper *aggregate.Grouper) bool {
	for frame, ok := r.readFrame(); ok; frame, ok = r.readFrame() {
		var groups []encodedGroup
		if cbor.Unmarshal(frame, &groups) != nil {
			return false
		}
		for _, g := range groups {
			totals := aggregate.Totals{Flows: g.Flows, Packets: g.Packets, Bytes: g.Bytes, FirstSeen: g.FirstSeen, LastSeen: g.LastSeen}
			if grouper.AddEncodedGroup(g.Key, totals) != nil {
				return false
			}
		}
	}
	return r.isComplete
}

// AnswerSearch runs a request from [Sensors.OpenSearch] on h, and writes the answer to w.
func (h *History) AnswerSearch(ctx context.Context, encodedRequest []byte, w io.Writer) error {
	var receivedRequest request
	if err := cbor.Unmarshal(encodedRequest, &receivedRequest); err != nil {
		return fmt.Errorf("malformed search request: %w", err)
	}
	where, err := filter.Parse(receivedRequest.Where, receivedRequest.ReferenceTime)
	if err != nil {
		return err
	}
	query := Query{Where: where, Since: receivedRequest.Since, Until: receivedRequest.Until, IncludesOngoing: receivedRequest.IncludesOngoing}
	searcher := h.NewSearcher(flow.NewHomeNetworks(receivedRequest.Home))
	searcher.duplicateFiles = slices.Sorted(slices.Values(receivedRequest.DuplicateFiles))
	switch {
	case receivedRequest.IsGrouped:
		return searcher.answerGrouping(ctx, w, query, receivedRequest.Keys)
	case receivedRequest.Limit > 0:
		latestFlows := &latestFlows{names: new(flow.Names), last: receivedRequest.Last, limit: min(receivedRequest.Limit, maxTieCount+MaxPageSize+1)}
		if err := searcher.newPageScan(query, latestFlows).run(ctx); err != nil {
			return err
		}
		return writeFlows(w, latestFlows.listFlows(), latestFlows.names)
	}
	local := searcher.newScan(query)
	local.consume = func(flows []flow.Flow, names *flow.Names) error { return writeFlows(w, flows, names) }
	return local.run(ctx)
}

func writeFlows(w io.Writer, flows []flow.Flow, names *flow.Names) error {
	for chunk := range slices.Chunk(flows, maxFrameRows) {
		envelope := digest.Envelope{Records: []*flow.Batch{{Flows: chunk}}}
		frame, err := envelope.Encode(names)
		if err != nil {
			return err
		}
		if err := writeFrame(w, frame); err != nil {
			return err
		}
	}
	return nil
}

func (s *Searcher) answerGrouping(ctx context.Context, w io.Writer, query Query, keyNames []string) error {
	keys, err := aggregate.ParseKeys(keyNames)
	if err != nil {
		return err
	}
	mergedGrouper := newSharedGrouper(keys)
	if err := s.newGroupScan(query, mergedGrouper).run(ctx); err != nil {
		return err
	}
	return writeGroups(w, mergedGrouper.grouper)
}

func writeGroups(w io.Writer, grouper *aggregate.Grouper) error {
	var groups []encodedGroup
	remainingCount := grouper.Len()
	for key, t := range grouper.EncodedGroups() {
		groups = append(groups, encodedGroup{
			Key: []byte(key), Flows: t.Flows, Packets: t.Packets, Bytes: t.Bytes, FirstSeen: t.FirstSeen, LastSeen: t.LastSeen,
		})
		remainingCount--
		if len(groups) < maxFrameRows && remainingCount > 0 {
			continue
		}
		frame, err := cbor.Marshal(groups)
		if err != nil {
			return err
		}
		if err := writeFrame(w, frame); err != nil {
			return err
		}
		groups = groups[:0]
	}
	return nil
}

func writeFrame(w io.Writer, frame []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}
