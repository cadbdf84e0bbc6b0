package rows

import (
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/column"
)

// dictionary caches the encoded strings of one column by ID.
type dictionary = *column.Cache[[]byte]

func newDictionary(spec *column.Column, names *flow.Names, encode func(string) []byte) dictionary {
	return column.NewCache(func(id uint64) []byte {
		if text := spec.FormatID(names, id); text != "" {
			return encode(text)
		}
		return nil
	})
}
