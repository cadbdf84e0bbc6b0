package baseline

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// An encoded baseline is a header, then its counters and its histograms in key
// order. All are little-endian, and fields are identified by position.
const formatVersion = 1

type header struct{ Version, HourCount, CounterCount, HistogramCount uint32 }

type counterRecord struct {
	Key     Key
	Counter Counter
}

type histogramRecord struct {
	Key       Key
	Histogram loadHistogram
}

// MarshalBinary encodes the baseline. Equal baselines give equal bytes.
func (b *Baseline) MarshalBinary() ([]byte, error) {
	counters := make([]counterRecord, 0, b.counters.Len())
	for _, key := range b.counters.SortedKeys() {
		counters = append(counters, counterRecord{key, b.counters.Get(key)})
	}
	histograms := make([]histogramRecord, 0, b.histograms.Len())
	for _, key := range b.histograms.SortedKeys() {
		histograms = append(histograms, histogramRecord{key, *b.histograms.Get(key)})
	}
	data, headerErr := binary.Append(nil, binary.LittleEndian, header{formatVersion, uint32(b.hourCount), uint32(len(counters)), uint32(len(histograms))})
	data, countersErr := binary.Append(data, binary.LittleEndian, counters)
	data, histogramsErr := binary.Append(data, binary.LittleEndian, histograms)
	return data, errors.Join(headerErr, countersErr, histogramsErr)
}

// UnmarshalBinary decodes the output of MarshalBinary.
func (b *Baseline) UnmarshalBinary(data []byte) error {
	var fileHeader header
	headerSize, err := binary.Decode(data, binary.LittleEndian, &fileHeader)
	if err != nil {
		return newSizeError(len(data), int64(binary.Size(fileHeader)))
	}
	if fileHeader.Version != formatVersion {
		return fmt.Errorf("the stored baseline has version %d, and this flowsieve reads version %d: upgrade it", fileHeader.Version, formatVersion)
	}
	histogramOffset := int64(headerSize) + int64(fileHeader.CounterCount)*int64(binary.Size(counterRecord{}))
	expectedSize := histogramOffset + int64(fileHeader.HistogramCount)*int64(binary.Size(histogramRecord{}))
	if int64(len(data)) != expectedSize {
		return newSizeError(len(data), expectedSize)
	}
	counters := make([]counterRecord, fileHeader.CounterCount)
	histograms := make([]histogramRecord, fileHeader.HistogramCount)
	_, countersErr := binary.Decode(data[headerSize:], binary.LittleEndian, counters)
	_, histogramsErr := binary.Decode(data[histogramOffset:], binary.LittleEndian, histograms)
	if countersErr != nil || histogramsErr != nil {
		return fmt.Errorf("decode the stored baseline: %w", errors.Join(countersErr, histogramsErr))
	}
	*b = Baseline{hourCount: int(fileHeader.HourCount)}
	for _, record := range counters {
		b.counters.Set(record.Key, record.Counter)
	}
	for i := range histograms {
		b.histograms.Set(histograms[i].Key, &histograms[i].Histogram)
	}
	return nil
}

func newSizeError(size int, expectedSize int64) error {
	return fmt.Errorf("the stored baseline is corrupt (%d bytes, expected %d): train the model again", size, expectedSize)
}
