// Package onnxtest checks exported models against ONNX Runtime.
package onnxtest

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

//go:embed run.py
var script string

// AssertOutput runs model on input and compares its first output with expected. It skips the
// test unless FLOWSIEVE_PYTHON names an interpreter that has onnx and onnxruntime.
func AssertOutput(t *testing.T, model []byte, input, expected []float32, tolerance float64) {
	t.Helper()
	python := os.Getenv("FLOWSIEVE_PYTHON")
	if python == "" {
		t.Skip("FLOWSIEVE_PYTHON is not set")
	}
	var rows, stderr bytes.Buffer
	if err := binary.Write(&rows, binary.LittleEndian, input); err != nil {
		t.Fatal(err)
	}
	inputPath := filepath.Join(t.TempDir(), "rows")
	if err := os.WriteFile(inputPath, rows.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), python, "-c", script, inputPath)
	command.Stdin = bytes.NewReader(model)
	command.Stderr = &stderr
	rawBytes, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	actual := make([]float32, len(expected))
	if decodedBytes, err := binary.Decode(rawBytes, binary.LittleEndian, actual); err != nil || decodedBytes != len(rawBytes) {
		t.Fatalf("actual %d bytes for %d values", len(rawBytes), len(expected))
	}
	for i, expectedValue := range expected {
		if isClose := math.Abs(float64(actual[i]-expectedValue)) <= tolerance*max(1, math.Abs(float64(expectedValue))); !isClose {
			t.Fatalf("value %d is %g, expected %g", i, actual[i], expectedValue)
		}
	}
}
