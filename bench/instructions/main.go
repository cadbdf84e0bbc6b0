// Command instructions counts the arm64 instructions that small workloads execute with the NEON
// kernels and with the portable ones. It builds itself for arm64, and reads the log that
// qemu-aarch64 writes for each instruction.
//
//	go run ./bench/instructions
package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// guestArgument makes the command run the workloads instead of counting.
const guestArgument = "guest"

func main() {
	run := printCounts
	if len(os.Args) == 2 && os.Args[1] == guestArgument {
		run = runWorkloads
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// toggleCounting marks the start and the end of a workload in the log.
//
//go:noinline
func toggleCounting() {}

func runWorkloads() error {
	runtime.LockOSThread()
	for _, workload := range workloads {
		run, err := workload.prepare()
		if err != nil {
			return err
		}
		toggleCounting()
		run()
		toggleCounting()
	}
	return nil
}

func printCounts() error {
	directory, err := os.MkdirTemp("", "flowsieve-instructions")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	binary := filepath.Join(directory, "guest")
	build := exec.Command("go", "build", "-o", binary, "github.com/flowsieve/flowsieve/bench/instructions")
	build.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	portable, err := countInstructions(binary, "portable")
	if err != nil {
		return err
	}
	neon, err := countInstructions(binary, "neon")
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "workload\tportable\tNEON\tratio")
	for i, workload := range workloads {
		fmt.Fprintf(table, "%s\t%s\t%s\t%.1f×\n",
			workload.name, humanize.Comma(portable[i]), humanize.Comma(neon[i]), float64(portable[i])/float64(neon[i]))
	}
	return table.Flush()
}

// countInstructions returns the count of each workload on a kernel path.
func countInstructions(binary, kernelPath string) ([]int64, error) {
	guest := exec.Command("qemu-aarch64", "-d", "exec,nochain", "-D", "/dev/stdout", binary, guestArgument)
	// The setting for one instruction per translation block has another name since QEMU 8.1.
	guest.Env = append(os.Environ(), "QEMU_SINGLESTEP=1", "QEMU_ONE_INSN_PER_TB=1",
		"FLOWSIEVE_KERNEL="+kernelPath, "GOGC=off", "GODEBUG=asyncpreemptoff=1")
	guest.Stderr = os.Stderr
	trace, err := guest.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := guest.Start(); err != nil {
		return nil, err
	}
	counts, err := parseTrace(trace)
	err = errors.Join(err, guest.Wait())
	if err == nil && len(counts) != len(workloads) {
		return nil, fmt.Errorf("the log has %d workloads, expected %d", len(counts), len(workloads))
	}
	return counts, err
}

// parseTrace counts the lines between each pair of calls of toggleCounting. A line has the form
// "Trace THREAD: ADDRESSES SYMBOL". Other threads are not counted, and neither is the scheduler,
// which runs from a preemption until gogo resumes the goroutine.
func parseTrace(trace io.Reader) (counts []int64, err error) {
	var countedThread []byte
	isPreempted := false
	lines := bufio.NewScanner(trace)
	lines.Buffer(make([]byte, 1<<16), 1<<16)
	for lines.Scan() {
		thread, rest, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		isMarker := bytes.HasSuffix(rest, []byte("main.toggleCounting"))
		switch {
		case isMarker && countedThread == nil:
			countedThread = bytes.Clone(thread)
			counts = append(counts, 0)
		case isMarker:
			countedThread = nil
		case !bytes.Equal(thread, countedThread):
		case bytes.Contains(rest, []byte("runtime.morestack")):
			isPreempted = true
		case bytes.HasSuffix(rest, []byte(" gogo")):
			isPreempted = false
		case !isPreempted:
			counts[len(counts)-1]++
		}
	}
	return counts, lines.Err()
}
