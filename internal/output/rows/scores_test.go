package rows

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
)

func TestScoreRowsKeepOrderAcrossFlushes(t *testing.T) {
	names := new(flow.Names)
	file := names.Files.Add("a.csv")
	var actual, expected strings.Builder
	expected.WriteString("file,line,score,alert,class,cluster\n")
	writer := NewScoreWriter(&actual, names)
	var err error
	for line := range 2*chunksPerFlush*scoreRowsPerChunk + scoreRowsPerChunk + 1 {
		if line%7 == 0 {
			err = errors.Join(err, writer.WriteSkipped(file, int64(line)))
			fmt.Fprintf(&expected, "a.csv,%d,,,,\n", line)
			continue
		}
		err = errors.Join(err, writer.Write(file, int64(line), Score{Value: float32(line) + 0.5, Alert: true, Class: "bot", Cluster: line}))
		fmt.Fprintf(&expected, "a.csv,%d,%[1]d.5,1,bot,%[1]d\n", line)
	}
	err = errors.Join(err, writer.Close())
	if err != nil || actual.String() != expected.String() {
		t.Errorf("wrote %d bytes that differ from the expected %d; error %v", actual.Len(), expected.Len(), err)
	}
}

func TestScoreWriterAllocatesOnlyPerFlush(t *testing.T) {
	names := new(flow.Names)
	file := names.Files.Add("a.csv")
	writer := NewScoreWriter(io.Discard, names)
	fillBatch := func() {
		for line := range chunksPerFlush * scoreRowsPerChunk {
			_ = writer.Write(file, int64(line), Score{Value: 0.3, Class: "benign"})
		}
	}
	fillBatch() // the buffers grow during the first two flushes, and AllocsPerRun warms up once
	allocations := testing.AllocsPerRun(3, fillBatch)
	if allocations > 8 {
		t.Errorf("%v allocations per flush", allocations)
	}
}
