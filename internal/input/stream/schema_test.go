package stream

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[cursor](t, "cursor", schema.JSON)
	schematest.Check[fileState](t, "file", schema.JSON)
	schematest.Check[watchState](t, "watch", schema.JSON)
	schematest.Check[segmentState](t, "segment", schema.JSON)
	schematest.Check[intervalState](t, "interval", schema.JSON)
}
