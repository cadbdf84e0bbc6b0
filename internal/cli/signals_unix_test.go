//go:build unix

package cli_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestSignalPreservesExistingOutputAndRemovesTempFile(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		dir := t.TempDir()
		path := filepath.Join(dir, "flows.log")
		command := exec.CommandContext(t.Context(), findBinary(), "simulate", "--hosts", "25", "--duration", "90d",
			"--attacks", "none", "-o", path)
		if err := os.WriteFile(path, []byte("older"), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(2 * time.Minute); getDirectorySize(dir) < 1000; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("timeout waiting for output")
			}
		}
		if err := command.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		status, err := getExitStatus(command.Wait())
		entries, _ := os.ReadDir(dir)
		if content, _ := os.ReadFile(path); err != nil || status != 130 || len(entries) != 1 || string(content) != "older" {
			t.Errorf("%v: exit status %d (%v), directory entries %v, file size %d; expected status 130 and only the original file",
				signal, status, err, entries, len(content))
		}
	}
}

func getDirectorySize(dir string) (size int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

func TestBrokenPipeExitsWithoutErrorAfterWritingFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := filepath.Join(dir, "conn.log")
	reportPath := filepath.Join(dir, "page.html")
	mustRunCommand(t, append([]string{"simulate", "--format", "zeek", "--flows", "500", "-o", log}, smallNetworkArgs...)...)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), findBinary(), "scan", log, "--report", reportPath)
	command.Stdout = writer
	command.Stderr = &stderr
	status, err := getExitStatus(command.Run())
	_, statErr := os.Stat(reportPath)
	if err != nil || status != 141 || statErr != nil || strings.Contains(stderr.String(), "flowsieve:") {
		t.Errorf("exit status %d (%v), expected 141 and no error message; stat of report: %v\n%s", status, err, statErr, &stderr)
	}
}

func TestSignalInterruptsBlockedPipeWrite(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	// The --truth output shows that the signal handler is installed. The process then blocks opening
	// the FIFO.
	command := exec.CommandContext(ctx, findBinary(),
		append([]string{"simulate", "--truth", "-", "--attacks", "sweep", "-o", fifo}, smallNetworkArgs...)...)
	truthReader, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err == nil {
		_, err = truthReader.Read(make([]byte, 1))
	}
	if err == nil {
		err = command.Process.Signal(syscall.SIGTERM)
	}
	if err != nil {
		t.Fatal(err)
	}
	if status, err := getExitStatus(command.Wait()); status != 130 {
		t.Errorf("exit status %d (%v), expected 130", status, err)
	}
}
