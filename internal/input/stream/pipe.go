package stream

import (
	"context"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// readPipe runs the feed of standard input or a pipe. It has no checkpoint, because a pipe
// cannot be read again.
func readPipe(ctx context.Context, path string, options source.Options, feedStatus *status) error {
	var file flow.FileID
	var name string
	results, _ := source.Read(ctx, []string{path}, options, func(batch *flow.Batch) error {
		if batch.File != file {
			file = batch.File
			name = options.Names.Files.Get(batch.File)
		}
		setFile(batch, options.Names, name)
		return feedStatus.deliver(&Delivery{Source: path, Batch: batch})
	})
	var fileErrors []string
	for i := 0; i < len(results) && feedStatus.sinkError() == nil; i++ {
		readResult := &results[i]
		if readResult.Err != nil {
			fileErrors = append(fileErrors, readResult.Err.Error())
			feedStatus.logWarning("the input cannot be read", readResult.Err)
		}
		// Any error is returned by sinkError below.
		_ = feedStatus.deliver(&Delivery{Source: readResult.File, Counts: readResult.RecordCounts, CaughtUp: i == len(results)-1})
	}
	feedStatus.setFileErrors(fileErrors)
	return feedStatus.sinkError()
}
