package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/service/history"
)

// serviceStarter starts serve, and returns it with any other process that it needs. All end with ctx.
type serviceStarter func(ctx context.Context, config settings) (*service, []*exec.Cmd, error)

// newAPITrial times fetching every page of the flows of address. The processes
// are new in each round, and end before they would merge segments.
func (b *historyBenchmark) newAPITrial(task, address string, start serviceStarter) trial {
	return func(ctx context.Context) (_ []timing, err error) {
		config := b.settings
		config.tempDirectory, err = os.MkdirTemp(config.tempDirectory, "api")
		if err != nil {
			return nil, err
		}
		ctx, stop := context.WithCancel(ctx)
		server, others, err := start(ctx, config)
		defer func() {
			stop()
			for _, process := range others {
				_ = process.Wait() // it is killed
			}
			if server != nil {
				_ = server.command.Wait()
			}
		}()
		if err != nil {
			return nil, err
		}
		startTime := time.Now()
		flowCount, err := server.countFlows(fmt.Sprintf("host == %q", address))
		rate := 1 / time.Since(startTime).Seconds()
		status, statusErr := server.readStatus()
		return []timing{{Task: task, Tool: productName, Rate: rate, Memory: status.memory, Outcome: fmt.Sprint(flowCount, " rows")}},
			errors.Join(err, statusErr)
	}
}

var errMissingSensor = errors.New("a sensor did not answer")

// countFlows fetches every page of a search.
func (server *service) countFlows(where string) (flowCount int, err error) {
	parameters := url.Values{"where": {where}, "limit": {fmt.Sprint(history.MaxPageSize)}}
	for path := "/api/v1/flows?" + parameters.Encode(); path != ""; {
		var page struct {
			Flows          []json.RawMessage
			Next           string
			MissingSensors []string `json:"missing_sensors"`
		}
		body, err := server.get(path)
		if err := errors.Join(err, json.Unmarshal(body, &page)); err != nil {
			return 0, err
		}
		if len(page.MissingSensors) > 0 {
			return 0, errMissingSensor
		}
		flowCount += len(page.Flows)
		path = page.Next
	}
	return flowCount, nil
}

func (b *historyBenchmark) startServer(ctx context.Context, config settings) (*service, []*exec.Cmd, error) {
	server, err := startService(ctx, config, b.binary, "--data", b.storeDirectory)
	return server, nil, err
}

// startServerAndSensor starts a coordinator without flows, and a sensor with the history.
func (b *historyBenchmark) startServerAndSensor(ctx context.Context, config settings) (*service, []*exec.Cmd, error) {
	register := exec.CommandContext(ctx, b.binary, "sensor", "add", historySensorName, "--data", "data")
	register.Dir = config.tempDirectory
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(listener.Close(), register.Run()); err != nil {
		return nil, nil, err
	}
	server, err := startService(ctx, config, b.binary, "--nats-listen", listener.Addr().String())
	if err != nil {
		return nil, nil, err
	}
	sensor := exec.CommandContext(ctx, b.binary, "sensor", "--data", b.dataDirectory, "--watch", server.watchDirectory,
		"--nats", listener.Addr().String(), "--credentials", filepath.Join(config.tempDirectory, historySensorName+".creds"))
	sensor.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", config.threads))
	if err := sensor.Start(); err != nil {
		return server, nil, err
	}
	const maxAttempts = 10
	for range maxAttempts { // until the sensor has connected
		wait.Sleep(ctx, time.Second)
		_, err = server.countFlows(`start < "2000-01-01"`)
		if !errors.Is(err, errMissingSensor) {
			break
		}
	}
	return server, []*exec.Cmd{sensor}, err
}
