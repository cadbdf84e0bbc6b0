package columnar_test

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/base/columnar"
)

type embeddedFields struct {
	Address [4]byte   `column:"Address"`
	Words   [2]uint32 `column:"Words"`
}

type testRow struct {
	embeddedFields
	Small      uint8  `column:"Small"`
	Wide       int64  `column:"Wide"`
	Flag       bool   `column:"Flag"`
	unexported uint16 `column:"hidden"`
}

func TestEncodeDecodeRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// A small number of distinct rows produces constant and compressible planes.
		distinctRows := rapid.SliceOfN(rapid.Make[testRow](), 1, 5).Draw(t, "kinds")
		rows := make([]testRow, rapid.IntRange(0, 700).Draw(t, "rows"))
		for i := range rows {
			rows[i] = distinctRows[i*i%len(distinctRows)]
			rows[i].unexported = uint16(i)
			rows[i].Words[1] += uint32(i / 300)
		}
		actual, err := columnar.Decode[testRow](columnar.Encode(rows))
		if err != nil || !slices.Equal(actual, rows) {
			t.Fatalf("actual %v, %v", actual, err)
		}
	})
}

func TestDecodeAcceptsAddedReorderedAndWidenedColumns(t *testing.T) {
	type extendedRow struct {
		Added float32 `column:"Added"`
		Wide  int64   `column:"Wide"`
		Small uint32  `column:"Small"`
	}
	actual, err := columnar.Decode[extendedRow](columnar.Encode([]testRow{{Small: 200, Wide: -5},
		{Small: 3, Wide: 1 << 40}}))
	if expected := []extendedRow{{0, -5, 200}, {0, 1 << 40, 3}}; err != nil || !slices.Equal(actual, expected) {
		t.Errorf("actual %v, %v", actual, err)
	}
}

func TestDecodeRejectsCorruptTables(t *testing.T) {
	for name, table := range map[string]columnar.Table{
		"negative rows":   {RowCount: -1},
		"unknown column":  {RowCount: 1, Columns: map[string][][]byte{".Renamed": {{1}}}},
		"too many rows":   {RowCount: 1 << 30},
		"a short plane":   {RowCount: 3, Columns: map[string][][]byte{".Small": {{1, 2}}}},
		"too many planes": {RowCount: 1, Columns: map[string][][]byte{".Small": {{1}, {1}}}},
	} {
		if _, err := columnar.Decode[testRow](table); !errors.Is(err, columnar.ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
