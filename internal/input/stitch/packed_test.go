package stitch

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Reflection makes the test cover fields that are added to flow.Flow later.
func TestPackingIsLosslessOrRefused(t *testing.T) {
	typical := flow.Flow{
		Start: 1767571230 * int64(time.Second), End: 1767571290 * int64(time.Second),
		Src: flow.AddrFrom4([4]byte{10, 0, 0, 1}), Dst: flow.AddrFrom4([4]byte{192, 0, 2, 1}), SrcPort: 50000, DstPort: 443,
		SrcPackets: 3, SrcBytes: 500, Line: 7, File: 1, SrcScope: 6, Observer: 2, Proto: flow.TCP, Traits: flow.OneWay | flow.HasTime,
	}
	checkRoundTrip := func(t rapid.TB, expected record) (isPacked bool) {
		var packed packedRecord
		if !packed.pack(&expected.Flow, expected.Window().Start(), expected.label, expected.recordIndex) {
			return false
		}
		var unpacked record
		packed.unpack(&unpacked, expected.Window().Start())
		if unpacked != expected || packed.hashEndpoints() != hashEndpoints(&expected.Flow) {
			t.Fatalf("unpacked %+v, expected %+v", unpacked, expected)
		}
		return true
	}
	if !checkRoundTrip(t, record{Flow: typical}) {
		t.Error("a typical record was not packed")
	}
	rapid.Check(t, func(t *rapid.T) {
		for fieldIndex := range reflect.TypeFor[flow.Flow]().NumField() {
			changed := typical
			field := reflect.ValueOf(&changed).Elem().Field(fieldIndex)
			if field.Kind() == reflect.Array {
				field = field.Index(rapid.IntRange(0, field.Len()-1).Draw(t, "element"))
			}
			if field.CanInt() {
				field.SetInt(field.Int() + rapid.Int64().Draw(t, "offset")*rapid.SampledFrom([]int64{1, 1e6}).Draw(t, "unit"))
			} else {
				field.SetUint(rapid.Uint64().Draw(t, "value"))
			}
			checkRoundTrip(t, record{Flow: changed})
		}
		checkRoundTrip(t, record{Flow: typical, label: flow.LabelID(rapid.Uint32().Draw(t, "label")), recordIndex: rapid.Int64().Draw(t, "index")})
	})
}
