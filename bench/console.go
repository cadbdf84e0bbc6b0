package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

var consoleIncidents = flag.Int("console-incidents", 100_000, "incidents and audit entries in the large store of the console suite")

// consoleSuite times requests to a serve whose store holds one simulated day, and then copies of its incidents as well.
var consoleSuite = suite{
	name:        "console",
	description: "the console's pages and the API on a small and a large store, and `contain` and linking at two sizes",
	measure: func(ctx context.Context, config settings, out io.Writer) error {
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return err
		}
		err = reportConsoleRequests(ctx, config, binary, out)
		if err != nil {
			return err
		}
		return reportResponseScaling(ctx, config, binary, out)
	},
}

// consoleRequest has a path in which %s stands for the ID of a sequence, which is also that of an incident.
type consoleRequest struct{ name, path string }

var consoleRequests = []consoleRequest{
	{"overview", "/"},
	{"overview of 30 days", "/?period=30d"},
	{"active incidents", "/incidents?status=open,acknowledged"},
	{"text search", "/incidents?q=uploaded"},
	{"incident", "/incidents/%s"},
	{"sequences", "/sequences"},
	{"sequence", "/sequences/%s"},
	{"containment drafts", "/incidents/%s/drafts"},
	{"audit log", "/audit"},
	{"audit log of a rare action", "/audit?action=model"},
	{"API incidents", "/api/v1/incidents"},
	{"API incident", "/api/v1/incidents/%s"},
	{"API sequences", "/api/v1/sequences"},
	{"API drafts", "/api/v1/incidents/%s/drafts"},
	{"API audit log of a user", "/api/v1/audit?user=analyst-1"},
	{"metrics", "/metrics"},
}

func reportConsoleRequests(ctx context.Context, config settings, binary string, out io.Writer) error {
	logPath := filepath.Join(config.tempDirectory, "conn.log")
	dataDirectory := filepath.Join(config.tempDirectory, "data")
	err := config.runSetup(ctx, binary,
		[]string{"simulate", "--format", "zeek", "--hosts", "60", "--attacks", "intrusion:loud,flood,brute-force", "--labels=false", "-o", logPath},
		[]string{"serve", "--once", "--watch", logPath, "--data", dataDirectory})
	if err != nil {
		return err
	}
	var latencies [2][]time.Duration
	var incidentCounts [2]int
	for i, minCount := range []int{0, *consoleIncidents} {
		var sequenceID string
		sequenceID, incidentCounts[i], err = growStore(ctx, dataDirectory, minCount)
		if err != nil {
			return err
		}
		latencies[i], err = timeConsoleRequests(ctx, config, binary, sequenceID)
		if err != nil {
			return err
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "median ms\t%d incidents\t%d incidents\n", incidentCounts[0], incidentCounts[1])
	for i, request := range consoleRequests {
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\n", request.name, 1000*latencies[0][i].Seconds(), 1000*latencies[1][i].Seconds())
	}
	return table.Flush()
}

// growStore copies the stored incidents and sequences into the past, with an audit entry each,
// until there are minCount. As a worst case, two thirds are active. It returns an original sequence.
func growStore(ctx context.Context, directory string, minCount int) (sequenceID string, count int, err error) {
	database, err := store.Open(ctx, directory)
	if err != nil {
		return "", 0, err
	}
	defer database.Close()
	page, err := database.QueryIncidents(ctx, store.Query{Limit: store.MaxLimit})
	index := slices.IndexFunc(page.Incidents, func(inc store.Incident) bool { return inc.ID == inc.Sequence })
	if err != nil || index < 0 {
		return "", 0, errors.Join(err, errors.New("the store has no sequence"))
	}
	count = page.Total
	err = database.Update(store.WithActor(ctx, store.Actor{User: "analyst-1"}), func(tx *store.Tx) error {
		for copyNumber := 0; count < minCount; copyNumber++ {
			age := 10*24*time.Hour + time.Duration(copyNumber)*10*time.Minute // before the lookback window
			for _, inc := range page.Incidents[:min(len(page.Incidents), minCount-count)] {
				inc.ID = fmt.Sprintf("%.24s%08x", inc.ID, copyNumber)
				if inc.Sequence != "" {
					inc.Sequence = fmt.Sprintf("%.24s%08x", inc.Sequence, copyNumber)
				}
				inc.FirstSeen = inc.FirstSeen.Add(-age)
				inc.LastSeen = inc.LastSeen.Add(-age)
				inc.Activity = store.ActivityEnded
				inc.Status = []store.Status{store.StatusOpen, store.StatusAcknowledged, store.StatusClosed}[copyNumber%3]
				tx.PutIncident(&inc)
				tx.Audit("incident.comment", inc.ID, store.HistoryEntry{Action: store.ActionComment, Note: "The owner of the host is checking."})
				count++
			}
		}
		return nil
	})
	return page.Incidents[index].Sequence, count, err
}

func timeConsoleRequests(ctx context.Context, config settings, binary, sequenceID string) (latencies []time.Duration, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server, err := startService(ctx, config, binary)
	if err != nil {
		return nil, err
	}
	defer func() {
		stop()
		_ = server.command.Wait() // it is killed
		err = errors.Join(err, os.Remove(server.watchDirectory))
	}()
	for health := (struct{ Idle bool }{}); !health.Idle; time.Sleep(100 * time.Millisecond) {
		body, err := server.get("/api/v1/health")
		if err = errors.Join(err, json.Unmarshal(body, &health)); err != nil {
			return nil, err
		}
	}
	for _, request := range consoleRequests {
		var seconds []float64
		for range 3 * config.rounds {
			start := time.Now()
			if err := server.requireOK(ctx, strings.ReplaceAll(request.path, "%s", sequenceID)); err != nil {
				return nil, err
			}
			seconds = append(seconds, time.Since(start).Seconds())
		}
		latencies = append(latencies, time.Duration(median(seconds)*float64(time.Second)))
	}
	return latencies, nil
}

// requireOK reads the response to a GET request, and fails unless its status is 200.
func (server *service) requireOK(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.url+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+serveToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: status %d: %.200s", path, response.StatusCode, body)
	}
	return err
}
