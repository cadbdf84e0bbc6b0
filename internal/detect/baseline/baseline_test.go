package baseline_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/baseline"
)

func TestVersion1LayoutRoundTrips(t *testing.T) {
	var data []byte
	for _, field := range []any{
		[]uint32{1, 24, 1, 1},                                // version, hours, counters, histograms
		uint64(7), uint64(500), uint32(3), []int32{100, 110}, // key, peak, hours, first and last window
		uint64(9), [32]uint16{10: 24}, // key, buckets
	} {
		var err error
		data, err = binary.Append(data, binary.LittleEndian, field)
		if err != nil {
			t.Fatal(err)
		}
	}
	var decodedBaseline baseline.Baseline
	err := decodedBaseline.UnmarshalBinary(data)
	if err != nil {
		t.Fatal(err)
	}
	expected := baseline.Counter{Peak: 500, HourCount: 3, FirstWindow: 100, LastWindow: 110}
	load := baseline.EstimateLoad(new(baseline.Baseline), &decodedBaseline, 9, 0)
	if decodedBaseline.HourCount() != 24 || decodedBaseline.Lookup(7) != expected || load != 1024 {
		t.Errorf("decoded %d hours, counter %+v and load %v", decodedBaseline.HourCount(), decodedBaseline.Lookup(7), load)
	}

	clone := decodedBaseline.Clone()
	clone.Record(7, 111, 600)
	clone.RecordLoad(9, 1)
	encodedBytes, err := decodedBaseline.MarshalBinary()
	if err != nil || !bytes.Equal(encodedBytes, data) {
		t.Errorf("encoded %x (error %v), expected %x", encodedBytes, err, data)
	}
	for size := range data {
		if decodedBaseline.UnmarshalBinary(data[:size]) == nil {
			t.Errorf("accepted %d of %d bytes", size, len(data))
		}
	}
}
