package registry_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/input/format/registry"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

// A padded source port excludes a row from the fast path for plain rows.
func TestPlainRowsEqualPaddedRows(t *testing.T) {
	values := map[string][]string{
		"address": {"10.0.0.1", "192.0.2.77", "2001:db8::1", "-", "300.1.1.1"},
		"port":    {"443", "0", "65535", "65536", "2048", "-"},
		"proto":   {"6", "17", "1", "tcp", "-"},
		"count":   {"12", "0", "123456789", "999999999999999", "1000000000000000", "-", "1x"},
		"time":    {"1767571200", "1767571260", "999999999", "4000000000", "1767571200123", "-"},
	}
	for header, kinds := range map[string]string{
		"srcport,srcaddr,dstaddr,dstport,protocol,packets,bytes,start,end":                "address address port proto count count time time",
		"sport,src,dst,dport,proto,src_packets,src_bytes,dst_packets,dst_bytes,start,end": "address address port proto count count count count time time",
	} {
		random := rand.New(rand.NewPCG(1, 2))
		var plainRows, paddedRows []string
		for rowIndex := range 5000 {
			var cells []string
			for kind := range strings.FieldsSeq(kinds) {
				valueCount := 2
				if rowIndex > 0 && random.IntN(10) == 0 {
					valueCount = len(values[kind])
				}
				cells = append(cells, values[kind][random.IntN(valueCount)])
			}
			port := random.IntN(1 << 16)
			plainRows = append(plainRows, fmt.Sprintf("%d,%s\n", port, strings.Join(cells, ",")))
			paddedRows = append(paddedRows, fmt.Sprintf("%d ,%s\n", port, strings.Join(cells, ",")))
		}
		readRows := func(rows []string) *sourcetest.Result {
			return sourcetest.Read(t, []byte(header+"\n"+strings.Join(rows, "")), source.Options{Formats: registry.All()})
		}
		plain := readRows(plainRows)
		padded := readRows(paddedRows)
		if len(plain.Flows) < len(plainRows)/2 {
			t.Fatalf("%s: read %d of %d rows: %v", header, len(plain.Flows), len(plainRows), plain.Err)
		}
		if diff := cmp.Diff(padded.Flows, plain.Flows) + cmp.Diff(padded.SkippedLines, plain.SkippedLines); diff != "" {
			t.Errorf("%s (-padded +plain):\n%s", header, diff)
		}
	}
}
