package training

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Dataset is an input as one labeled table, with the provenance that makes an experiment
// reproducible.
type Dataset struct {
	*table.Table
	// Flows holds the flow of each row, including its file and line.
	Flows []flow.Flow
	// TotalRows is the input's row count. The table may be a sample.
	TotalRows   int64
	ReadResults []source.ReadResult
	Checksums   []Checksum
}

// Checksum identifies an input file by the hash of its stored bytes.
type Checksum struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// ReadDataset reads the input, or a sample of about maxRows rows; 0 selects a default. It fails
// if a file could not be read completely.
func ReadDataset(ctx context.Context, in stage.Input, maxRows int) (*Dataset, error) {
	r := stage.NewRun()
	defer r.Close()
	stdinHash := sha256.New() // standard input cannot be read twice
	if in.Stdin != nil {
		in.Stdin = io.TeeReader(in.Stdin, stdinHash)
	}
	input, err := r.LoadComplete(ctx, in)
	if err != nil {
		return nil, err
	}
	schema, err := feature.ChooseSchema(input.Features)
	if err != nil {
		return nil, err
	}
	d := &Dataset{ReadResults: input.ReadResults}
	d.Table, d.TotalRows, err = sampleTable(ctx, r, input.Flows, sampleOptions{
		schema:    schema,
		limit:     cmp.Or(maxRows, computeRowLimit(schema, studyCellBytes)),
		labeled:   true,
		onSampled: func(flows []flow.Flow) { d.Flows = append(d.Flows, flows...) },
	})
	if err != nil {
		return nil, err
	}
	for _, object := range source.ListObjects(ctx, in.Paths, &in.Options) {
		sum := stdinHash
		if object.Name != "-" {
			sum = sha256.New()
			if err := copyObject(ctx, sum, object); err != nil {
				return nil, err
			}
		}
		d.Checksums = append(d.Checksums, Checksum{object.Name, hex.EncodeToString(sum.Sum(nil))})
	}
	return d, nil
}

func copyObject(ctx context.Context, dst io.Writer, object source.Object) error {
	stored, err := object.Open(ctx)
	if err != nil {
		return err
	}
	defer stored.Close()
	_, err = io.Copy(dst, stored)
	return err
}
