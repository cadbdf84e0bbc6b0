package feature

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Input records the features that one file supplies. Set Name and call ObserveBatch for each
// batch.
type Input struct {
	Name string

	hasFlows bool
	schema   *table.Schema
	traits   flow.Traits // union over all flows
	layer    flow.Layer
}

// ObserveBatch records the schema, traits and byte layer of batch, before or after stitching.
func (in *Input) ObserveBatch(batch *flow.Batch) {
	for i := range batch.Flows {
		record := &batch.Flows[i]
		in.hasFlows = true
		in.schema = batch.Schema
		in.traits |= getUsableTraits(record)
		if record.HasTraits(flow.HasBytes) {
			in.layer = record.Layer
		}
	}
}

// CheckSchema returns an error that names the input and the cause, unless the input has every
// feature of schema or has no flows.
func (in *Input) CheckSchema(schema *table.Schema) error {
	if !in.hasFlows {
		return nil
	}
	inputSchema := in.schema
	if IsDerived(schema) {
		inputSchema = newDerivedSchema(in.traits, in.layer)
		if in.supportsContext() {
			inputSchema.Columns = append(inputSchema.Columns, ContextSchema.Columns...)
		}
		if schema.Definitions == derivedDefinitions || inputSchema.Definitions == derivedDefinitions {
			inputSchema.Definitions = schema.Definitions // one of them has no byte counts
		}
	}
	if _, err := LocateColumns(schema, inputSchema); err != nil {
		return fmt.Errorf("%s: %w", in.Name, err)
	}
	return nil
}

// ErrNoFeatures means that the inputs have no features in common.
var ErrNoFeatures = errors.New("no features to train on")

// ChooseSchema returns the widest schema that all inputs supply: their shared columns if they
// have the same definitions, or else the features derived from their flows. Byte counts are
// excluded if their layers differ, and context features are included if all inputs have them.
func ChooseSchema(inputs []Input) (*table.Schema, error) {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(input Input) bool { return !input.hasFlows })
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%w: the input has no flows", ErrNoFeatures)
	}
	if schema := findSharedColumns(inputs); schema.Width() > 0 && !inputs[0].hasContext() {
		return schema, nil
	}
	first := inputs[0]
	traits := first.traits
	for _, input := range inputs {
		traits &= input.traits
		if input.layer != first.layer {
			traits &^= flow.HasBytes
		}
		// The outcome, which every flow has, is not sufficient alone.
		if traits&(flow.HasPackets|flow.HasBytes|flow.HasDuration|flow.HasDstPort) != 0 {
			continue
		}
		if input == first {
			input = inputs[len(inputs)-1]
		}
		if input == first {
			return nil, fmt.Errorf("%w: %s has no counters, durations or ports", ErrNoFeatures, input.Name)
		}
		return nil, fmt.Errorf("%w: the inputs, such as %s and %s, have none in common; read them separately",
			ErrNoFeatures, first.Name, input.Name)
	}
	schema := newDerivedSchema(traits, first.layer)
	if !slices.ContainsFunc(inputs, func(input Input) bool { return !input.hasContext() }) {
		schema.Columns = append(schema.Columns, ContextSchema.Columns...)
	}
	return schema, nil
}

func findSharedColumns(inputs []Input) *table.Schema {
	first := inputs[0].schema
	if first == nil {
		return nil
	}
	sharedSchema := &table.Schema{Definitions: first.Definitions, Columns: slices.Clone(first.Columns)}
	for _, input := range inputs[1:] {
		if input.schema == nil || input.schema.Definitions != first.Definitions {
			return nil
		}
		sharedSchema.Columns = slices.DeleteFunc(sharedSchema.Columns, func(candidate table.Column) bool {
			return findColumnIndex(input.schema, candidate) < 0
		})
	}
	return sharedSchema
}

// LocateColumns returns the index in inputSchema of each column of modelSchema, or an error that
// describes the incompatibility.
func LocateColumns(modelSchema, inputSchema *table.Schema) ([]int, error) {
	if inputSchema == nil {
		return nil, fmt.Errorf("the model reads %s, which a plain flow log lacks; train one on flows of this kind",
			describeSchema(modelSchema))
	}
	modelBehaviour := buildBehaviours[modelSchema.Definitions]
	inputBehaviour := buildBehaviours[inputSchema.Definitions]
	if modelBehaviour != inputBehaviour && modelBehaviour != "" && inputBehaviour != "" {
		return nil, fmt.Errorf("the model reads %s, but the input has %s, and no exact conversion exists: "+
			"the first tool %s; the second %s. Train a model on input of this kind",
			describeSchema(modelSchema), describeSchema(inputSchema), modelBehaviour, inputBehaviour)
	}
	if modelSchema.Definitions != inputSchema.Definitions {
		return nil, fmt.Errorf("the model reads %s, but the input has %s; these measure different things "+
			"even under the same name, so train a model on input of this kind",
			describeSchema(modelSchema), describeSchema(inputSchema))
	}
	indices := make([]int, len(modelSchema.Columns))
	var missing []string
	for i, column := range modelSchema.Columns {
		indices[i] = findColumnIndex(inputSchema, column)
		if indices[i] >= 0 {
			continue
		}
		name := column.Name
		if inputSchema.Index(name) >= 0 {
			name += " (numbers in one, text in the other)"
		}
		missing = append(missing, name)
	}
	if len(missing) == 0 {
		return indices, nil
	}
	const maxListedNames = 12
	list := strings.Join(missing[:min(maxListedNames, len(missing))], ", ")
	if len(missing) > maxListedNames {
		list += fmt.Sprintf(" and %d more", len(missing)-maxListedNames)
	}
	return nil, fmt.Errorf("the input lacks %d of the model's %d columns: %s; train a model on input of this kind",
		len(missing), len(modelSchema.Columns), list)
}

func findColumnIndex(schema *table.Schema, column table.Column) int {
	return slices.IndexFunc(schema.Columns, func(candidate table.Column) bool {
		return candidate.Name == column.Name && candidate.Kind == column.Kind
	})
}

func describeSchema(schema *table.Schema) string {
	if layer, ok := strings.CutPrefix(schema.Definitions, derivedDefinitions+"/"); ok {
		return "flows that count " + strings.ReplaceAll(layer, "-", " ")
	}
	if schema.Definitions == "" {
		return "the columns of a table from an unknown tool"
	}
	return fmt.Sprintf("%q columns", schema.Definitions)
}
