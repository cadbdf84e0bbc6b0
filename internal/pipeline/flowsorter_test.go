package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

func TestHostFilterSortsFlowsByTime(t *testing.T) {
	text := "srcaddr dstaddr srcport dstport protocol start end log-status\n"
	for i := range 50 {
		text += fmt.Sprintf("10.0.0.1 10.0.1.%d 40000 22 6 %d 1767603700 OK\n", i, 1767603600+i*7%50)
	}
	in := Input{Paths: []string{"-"}, Options: source.Options{Stdin: strings.NewReader(text)}}
	var starts []int64
	where, err := filter.Parse(`host == "10.0.0.1"`, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	err = ReadFlows(t.Context(), in, Search{Where: where}, new(flow.Names), func(batch *flow.Batch) error {
		for _, f := range batch.Flows {
			starts = append(starts, f.Start)
		}
		return nil
	})
	if err != nil || len(starts) != 50 || !slices.IsSorted(starts) {
		t.Errorf("starts %v, error %v", starts, err)
	}
}
