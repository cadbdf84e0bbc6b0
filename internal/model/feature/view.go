package feature

import (
	"errors"
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// View projects batches onto one schema. It is not safe for concurrent use.
type View struct {
	schema      *table.Schema
	usesContext bool
	// columnIndices holds the index in source of each column of schema.
	source        *table.Schema
	columnIndices []int
	isIdentity    bool
	validLayers   [flow.FrameBytes + 1]bool // byte layers that passed checkLayer
	rows          []float32
}

// NewView returns a view for a schema from [ChooseSchema] or from a model.
func NewView(schema *table.Schema) *View {
	return &View{schema: schema, usesContext: UsesContext(schema)}
}

// ProjectRows returns a row for each flow of batch, valid until the next call or until batch
// changes. It fails if batch lacks a column of the schema.
//
// A derived feature that a flow lacks is NaN. Use [Input.CheckSchema] to detect that a whole
// file lacks it.
func (v *View) ProjectRows(batch *flow.Batch) ([]float32, error) {
	if len(batch.Flows) == 0 {
		return nil, nil
	}
	if IsDerived(v.schema) {
		return v.deriveRows(batch)
	}
	if v.columnIndices == nil || batch.Schema != v.source {
		if err := v.locateColumns(batch.Schema); err != nil {
			return nil, err
		}
	}
	if v.isIdentity {
		return batch.Values, nil
	}
	v.resizeRows(len(batch.Flows))
	table.GatherColumns(v.rows, batch.Values, v.source.Width(), v.columnIndices)
	return v.rows, nil
}

func (v *View) locateColumns(source *table.Schema) (err error) {
	v.source = source
	v.columnIndices, err = LocateColumns(v.schema, source)
	v.isIdentity = len(v.columnIndices) == source.Width() && slices.IsSorted(v.columnIndices)
	return err
}

func (v *View) resizeRows(rowCount int) {
	cellCount := rowCount * v.schema.Width()
	v.rows = slices.Grow(v.rows[:0], cellCount)[:cellCount]
}

func (v *View) deriveRows(batch *flow.Batch) ([]float32, error) {
	if v.usesContext && !ContextSchema.Equal(batch.Schema) {
		return nil, errors.New("the model reads context features, which these flows lack")
	}
	if v.columnIndices == nil {
		if err := v.locateColumns(v.newFullSchema(v.schema.Definitions)); err != nil {
			return nil, err
		}
	}
	flows := batch.Flows
	v.resizeRows(len(flows))
	width := v.schema.Width()
	var row [derivedWidth + ContextWidth]float32
	for i := range flows {
		record := &flows[i]
		if !v.validLayers[record.Layer] && record.HasTraits(flow.HasBytes) {
			if err := v.checkLayer(record.Layer); err != nil {
				return nil, err
			}
		}
		if v.isIdentity && !v.usesContext {
			deriveFeatures((*[derivedWidth]float32)(v.rows[i*width:]), record)
			continue
		}
		deriveFeatures((*[derivedWidth]float32)(row[:]), record)
		if v.usesContext {
			copy(row[derivedWidth:], batch.Row(i))
		}
		table.GatherColumns(v.rows[i*width:], row[:], len(row), v.columnIndices)
	}
	return v.rows, nil
}

// newFullSchema returns every derived feature, followed by the context features if the view uses any.
func (v *View) newFullSchema(definitions string) *table.Schema {
	schema := newDerivedSchema(^flow.Traits(0), flow.IPBytes)
	schema.Definitions = definitions
	if v.usesContext {
		schema.Columns = append(schema.Columns, ContextSchema.Columns...)
	}
	return schema
}

// checkLayer returns an error unless byte counts at layer are compatible with the schema.
func (v *View) checkLayer(layer flow.Layer) (err error) {
	if v.schema.Definitions != derivedDefinitions {
		_, err = LocateColumns(v.schema, v.newFullSchema(formatLayerDefinitions(layer)))
	}
	v.validLayers[layer] = err == nil
	return err
}
