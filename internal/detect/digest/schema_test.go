package digest

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[storedEnvelope](t, "envelope", schema.CBOR)
	schematest.Check[storedSampledFlow](t, "sampled-flow", schema.Columnar)
	schematest.Check[FlowGroup](t, "flow-group", schema.Columnar)
	schematest.Check[MinuteCounts](t, "minute", schema.Columnar)
}
