package flow

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// SampleHash returns a deterministic, uniformly distributed value in [0, 1) for sampling. It
// depends on File and Line only if the flow lacks a time or addresses.
func (f *Flow) SampleHash() float64 {
	var key [48]byte
	copy(key[:], f.Src[:])
	copy(key[16:], f.Dst[:])
	binary.LittleEndian.PutUint64(key[32:], uint64(f.Start))
	discriminator := uint64(f.SrcPort)<<48 | uint64(f.DstPort)<<32
	if !f.HasTraits(HasTime | HasAddrs) {
		discriminator = uint64(f.File)<<40 ^ uint64(f.Line)
	}
	binary.LittleEndian.PutUint64(key[40:], discriminator)
	return float64(xxh3.Hash(key[:])>>11) / (1 << 53)
}
