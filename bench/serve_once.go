package main

import (
	"context"
	"fmt"
	"path/filepath"
)

// maxServeOnceFactor is the most that serve --once may take, in multiples of the time of scan.
const maxServeOnceFactor = 2.5

// serveOnceFlows holds the number of connections in each log. AWS logs those as about 5.5 million records.
var serveOnceFlows = map[string]int{"zeek": 1_800_000, "aws": 950_000}

var serveOnceSuite = suite{
	name:        "serve-once",
	description: "`serve --once`, with its history, beside `scan` of the same file",
	tasks:       []task{{"zeek", "flows/s", 1 / maxServeOnceFactor}, {"aws", "flows/s", 1 / maxServeOnceFactor}},
	prepare: func(ctx context.Context, config settings) (trials []trial, err error) {
		binary, err := config.buildBinary(ctx)
		for _, format := range []string{"zeek", "aws"} {
			input := filepath.Join(config.tempDirectory, format+".log")
			if err == nil {
				err = config.runSetup(ctx, binary, []string{
					"simulate", "--format", format, "--labels=false", "--hosts", "1000", "--flows", fmt.Sprint(serveOnceFlows[format]), "-o", input,
				})
			}
			flowCount := serveOnceFlows[format]
			trials = append(trials,
				config.newCommandTrial(format, productName, flowCount, binary, "serve", "--once", "--watch", input, "--data", "data", "--listen", "127.0.0.1:0"),
				config.newCommandTrial(format, "scan", flowCount, binary, "scan", input))
		}
		return trials, err
	},
}
