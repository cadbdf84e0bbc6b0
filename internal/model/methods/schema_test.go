package methods

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/base/schema"
	"github.com/flowsieve/flowsieve/internal/model/auto"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/model/neural"
	"github.com/flowsieve/flowsieve/internal/model/rbf"
	"github.com/flowsieve/flowsieve/internal/testutil/schematest"
)

func TestStoredSchema(t *testing.T) {
	schematest.Check[auto.Detector](t, "auto", schema.CBOR)
	schematest.Check[autoencoder.Detector](t, "autoencoder", schema.CBOR)
	schematest.Check[forest.Classifier](t, "forest", schema.CBOR)
	schematest.Check[neural.Classifier](t, "neural", schema.CBOR)
	schematest.Check[rbf.Network](t, "rbf", schema.CBOR)
}
