package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"
)

var (
	churnPods    = flag.Int("churn-pods", 60, "concurrent pods in the churn suite, each replaced after an hour")
	churnRetrain = flag.String("churn-retrain", "24h", "its --retrain; never omits the cost of retraining")
)

const (
	churnWeeks = 8
	// connectionsPerPod is the number of connections in a pod's lifetime.
	connectionsPerPod = 3
	// podAddressCount is the size of the address pool from which pods are allocated.
	podAddressCount = 4096
)

// churnSuite gives a serve with default settings one AWS log a day, in which every pod has a new interface.
var churnSuite = suite{
	name:        "churn",
	description: "`serve`: memory and CPU time in each of eight weeks of pod churn; see -churn-pods",
	measure: func(ctx context.Context, config settings, out io.Writer) error {
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		server, err := startService(ctx, config, binary, "--retrain", *churnRetrain)
		if err != nil {
			return err
		}
		defer func() {
			stop()
			_ = server.command.Wait() // it is killed
		}()
		var memory, cpu [churnWeeks]float64
		var status serviceStatus
		for week := range churnWeeks {
			startCPU := status.cpu
			for day := 7 * week; day < 7*(week+1); day++ {
				status, err = server.sendChurnDay(day, status.Records)
				if err != nil {
					return err
				}
				memory[week] = max(memory[week], status.memory)
			}
			cpu[week] = status.cpu - startCPU
			fmt.Fprintf(out, "  week %d  memory at most %4.0f MB  CPU %5.1f s\n", week+1, memory[week]/1e6, cpu[week])
		}
		fmt.Fprintf(out, "the last week over the second: memory %.2f, CPU time %.2f\n", memory[churnWeeks-1]/memory[1], cpu[churnWeeks-1]/cpu[1])
		return nil
	},
}

// sendChurnDay writes the log of a day, and waits until it is analyzed. previousCount is the
// service's record count before it. The status has the peak memory of the wait.
func (server *service) sendChurnDay(day int, previousCount int64) (status serviceStatus, err error) {
	log, recordCount := generateChurnLog(day)
	name := fmt.Sprintf("day-%d.log", day)
	temporaryPath := filepath.Join(filepath.Dir(server.watchDirectory), name)
	err = errors.Join(os.WriteFile(temporaryPath, log, 0o600), os.Rename(temporaryPath, filepath.Join(server.watchDirectory, name)))
	var peak float64
	for err == nil && (status.Records < previousCount+recordCount || !status.Idle) {
		time.Sleep(200 * time.Millisecond)
		status, err = server.readStatus()
		peak = max(peak, status.memory)
		if len(status.Problems) > 0 {
			err = errors.New(strings.Join(status.Problems, " "))
		}
	}
	status.memory = peak
	return status, err
}

// generateChurnLog returns a day of AWS flow log records from pods to four internal services.
func generateChurnLog(day int) (log []byte, recordCount int64) {
	start := time.Date(2026, 1, 5+day, 0, 0, 0, 0, time.UTC).Unix()
	random := rand.New(rand.NewPCG(uint64(day), 0))
	log = []byte("account-id interface-id instance-id srcaddr dstaddr srcport dstport protocol packets bytes start end action\n")
	for index := range 24 * *churnPods {
		pod := day*24**churnPods + index
		offset := pod % podAddressCount
		client := netip.AddrFrom4([4]byte{10, 1, byte(offset >> 8), byte(offset)})
		for range connectionsPerPod {
			server := netip.AddrFrom4([4]byte{10, 0, 0, byte(10 + random.IntN(4))})
			port := 32768 + random.IntN(28000)
			second := start + int64(index / *churnPods * 3600 + random.IntN(3500))
			const format = "123456789012 eni-%017[1]x i-%017[1]x %s %s %d %d 6 12 %d %d %d ACCEPT\n"
			log = fmt.Appendf(log, format, pod, client, server, port, 443, 900+random.IntN(2000), second, second+10)
			log = fmt.Appendf(log, format, pod, server, client, 443, port, 4000+random.IntN(9000), second, second+10)
			recordCount += 2
		}
	}
	return log, recordCount
}
