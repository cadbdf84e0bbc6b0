package main

import (
	"bytes"
	"context"
	"embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/flowsieve/flowsieve/internal/testutil/peakrss"
)

//go:embed peers/*.py
var scripts embed.FS

// newPythonTrial runs a script of the peers directory. The script receives the thread count and
// then args, and prints a JSON list of timings.
func (config settings) newPythonTrial(script string, args ...string) trial {
	return func(ctx context.Context) ([]timing, error) {
		source, err := scripts.ReadFile("peers/" + script)
		if err != nil {
			return nil, err
		}
		var stderr bytes.Buffer
		command := exec.CommandContext(ctx, config.python, append([]string{"-", strconv.Itoa(config.threads)}, args...)...)
		command.Stdin = bytes.NewReader(source)
		command.Stderr = &stderr
		out, err := command.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w; -python must have the packages in bench/peers/requirements.txt\n%s", script, err, &stderr)
		}
		var timings []timing
		if err := json.Unmarshal(out, &timings); err != nil {
			return nil, fmt.Errorf("%s: %w", script, err)
		}
		for i := range timings {
			timings[i].Memory = float64(peakrss.OfProcess(command.ProcessState))
		}
		return timings, nil
	}
}

// writeSharedValues writes values where a peer can read them, little-endian, and returns the path.
func writeSharedValues[T float32 | int32](config settings, name string, values []T) (string, error) {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		return "", err
	}
	path := filepath.Join(config.tempDirectory, name)
	return path, os.WriteFile(path, data, 0o600)
}
