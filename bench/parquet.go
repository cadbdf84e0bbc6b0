package main

import (
	"context"
	"encoding/csv"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

var parquetHosts = flag.Int("parquet-hosts", 1000, "hosts in the simulated day of the parquet suite")

const (
	scanParquet    = "scan of Parquet"
	scanText       = "scan of the same records as text"
	scanSmallFiles = "scan of 200 small Parquet files"
	searchParquet  = "one host's flows from Parquet"
	searchText     = "one host's flows from text"
)

var parquetSuite = suite{
	name:        "parquet",
	description: "scan and flows --host on AWS logs, beside DuckDB only grouping or filtering the records; see -parquet-hosts",
	tasks: []task{
		{scanParquet, "runs/s", 0.5}, {searchParquet, "runs/s", 1},
		{scanText, "runs/s", 1}, {searchText, "runs/s", 1}, {scanSmallFiles, "runs/s", 0.5},
	},
	prepare: prepareParquet,
}

func prepareParquet(ctx context.Context, config settings) ([]trial, error) {
	binary, err := config.buildBinary(ctx)
	if err != nil {
		return nil, err
	}
	textPath := filepath.Join(config.tempDirectory, "aws.log")
	parquetPath := filepath.Join(config.tempDirectory, "aws.parquet")
	smallDirectory := filepath.Join(config.tempDirectory, "small")
	outputPath := filepath.Join(config.tempDirectory, "flows.csv")
	if err := config.runSetup(ctx, binary, []string{"simulate", "--hosts", fmt.Sprint(*parquetHosts), "-o", textPath}); err != nil {
		return nil, err
	}
	if _, err := config.newPythonTrial("parquet.py", "convert", textPath, parquetPath, smallDirectory)(ctx); err != nil {
		return nil, err
	}
	err = config.runSetup(ctx, binary,
		[]string{"flows", parquetPath, "--src", "10.0.0.0/8", "--group-by", "src", "--sort", "flows", "-o", outputPath})
	if err != nil {
		return nil, err
	}
	address, err := readMedianKey(outputPath)
	if err != nil {
		return nil, err
	}
	newScanTrials := func(task, path string) []trial {
		return []trial{config.newCommandTrial(task, productName, 1, binary, "scan", path), config.newPythonTrial("parquet.py", "group", task, path)}
	}
	newSearchTrials := func(task, path string) []trial {
		return []trial{
			config.newCommandTrial(task, productName, 1, binary, "flows", path, "--host", address, "-o", outputPath),
			config.newPythonTrial("parquet.py", "search", task, path, address, outputPath),
		}
	}
	return slices.Concat(
		newScanTrials(scanParquet, parquetPath), newSearchTrials(searchParquet, parquetPath),
		newScanTrials(scanText, textPath), newSearchTrials(searchText, textPath), newScanTrials(scanSmallFiles, smallDirectory),
	), nil
}

// readMedianKey returns the first cell of the middle row of a CSV file with a header.
func readMedianKey(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		return "", err
	}
	if len(rows) < 2 {
		return "", fmt.Errorf("%s has no groups", path)
	}
	return rows[len(rows)/2][0], nil
}
