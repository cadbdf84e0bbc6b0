package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/analysis"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const (
	historyDays = 30
	oneDay      = 24 * time.Hour
)

var historyStart = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

// searchedAddresses are ranked by their outbound flows.
type searchedAddresses struct{ medianServer, medianHost, busiestHost string }

// loadHistory fills the history if it is empty, and returns the addresses to search it for.
func (b *historyBenchmark) loadHistory(ctx context.Context) (addresses searchedAddresses, err error) {
	database, err := store.Open(ctx, b.storeDirectory)
	if err != nil {
		return addresses, err
	}
	defer database.Close()
	now := time.Now()
	storedHistory, err := history.Open(ctx, database, history.Options{Log: slog.Default(), Now: func() time.Time { return now }})
	if err != nil {
		return addresses, err
	}
	status, err := storedHistory.GetStatus(ctx)
	if err == nil && status.Flows == 0 {
		err = b.fillHistory(ctx, storedHistory, &now)
	}
	status, statusErr := storedHistory.GetStatus(ctx)
	servers, serverErr := rankAddresses(ctx, storedHistory, "dst")
	hosts, hostErr := rankAddresses(ctx, storedHistory, "src")
	if err := errors.Join(err, statusErr, serverErr, hostErr); err != nil {
		return addresses, err
	}
	fmt.Printf("%d flows take %.1f bytes each\n", status.Flows, float64(status.Bytes)/float64(status.Flows))
	return searchedAddresses{servers[len(servers)/2], hosts[len(hosts)/2], hosts[0]}, nil
}

// fillHistory stores one simulated day on each of historyDays, as serve would: by hour, and
// merged except in the lookback window. It advances now, the history's clock.
func (b *historyBenchmark) fillHistory(ctx context.Context, storedHistory *history.History, now *time.Time) error {
	names := new(flow.Names)
	flowsByHour, err := b.simulateDay(ctx, names)
	if err != nil {
		return err
	}
	start := time.Now()
	for day := range historyDays {
		var group errgroup.Group
		group.SetLimit(b.threads)
		for _, flows := range flowsByHour {
			group.Go(func() error { return storeAndAdvance(ctx, storedHistory.NewWriter(names, nil), flows) })
		}
		err := group.Wait()
		if day == historyDays-analysis.LookbackDays-1 {
			*now = now.Add(oneDay)
			err = errors.Join(err, storedHistory.Compact(ctx))
		}
		if err != nil {
			return err
		}
	}
	fmt.Printf("stored and merged in %.1f s\n", time.Since(start).Seconds())
	return nil
}

// storeAndAdvance commits flows, and then moves them to the next day.
func storeAndAdvance(ctx context.Context, writer *history.Writer, flows []flow.Flow) error {
	defer writer.Discard()
	err := errors.Join(writer.Add(flows), writer.Commit(ctx, func(*store.Tx) error { return nil }))
	for i := range flows {
		flows[i].Start += int64(oneDay)
		flows[i].End += int64(oneDay)
	}
	return err
}

func (b *historyBenchmark) simulateDay(ctx context.Context, names *flow.Names) (map[flow.Window][]flow.Flow, error) {
	path := filepath.Join(b.tempDirectory, "conn.log")
	defer os.Remove(path)
	const flowsPerHostDay = 1800 // the simulator's own rate
	flowCount := (*historyFlows + historyDays - 1) / historyDays
	err := b.runSetup(ctx, b.binary, []string{
		"simulate", "--format", "zeek", "--labels=false", "--start", historyStart.Format(time.DateOnly), "--duration", oneDay.String(),
		"--hosts", fmt.Sprint(max(100, flowCount/flowsPerHostDay)), "--flows", fmt.Sprint(flowCount), "-o", path,
	})
	if err != nil {
		return nil, err
	}
	flowsByHour := make(map[flow.Window][]flow.Flow)
	return flowsByHour, pipeline.ReadFlows(ctx, pipeline.Input{Paths: []string{path}}, pipeline.Search{}, names, func(batch *flow.Batch) error {
		for _, f := range batch.Flows {
			flowsByHour[f.Window()] = append(flowsByHour[f.Window()], f)
		}
		return nil
	})
}

// rankAddresses returns the values of an address column, by descending number of outbound flows on the first day.
func rankAddresses(ctx context.Context, storedHistory *history.History, columnName string) (addresses []string, err error) {
	where, whereErr := filter.Parse(`direction == "outbound"`, time.Time{})
	keys, keyErr := aggregate.ParseKeys([]string{columnName})
	if err := errors.Join(whereErr, keyErr); err != nil {
		return nil, err
	}
	query := history.Query{Where: where, Until: historyStart.Add(oneDay)}
	grouping, err := storedHistory.NewSearcher(flow.HomeNetworks{}).GroupFlows(ctx, query, keys, aggregate.ByFlows, 0)
	if err != nil {
		return nil, err
	}
	for _, group := range grouping.Groups {
		addresses = append(addresses, fmt.Sprint(group.Keys[0]))
	}
	return addresses, nil
}
