package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/column"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/history"
)

// sensorDirectoryPrefix precedes a sensor's name in the name of its subdirectory of --data.
const sensorDirectoryPrefix = "sensor-"

// flowSource is what the flows command searches.
type flowSource interface {
	readFlows(ctx context.Context, search pipeline.Search, names *flow.Names, emit func(*flow.Batch) error) error
	groupFlows(ctx context.Context, search pipeline.Search, keys []*column.Column) ([]aggregate.Group, error)
}

// selectFlowSource returns the histories in dataDirectory, unless that is empty, or else the files or histories of input.
func selectFlowSource(term *terminal, dataDirectory string, input pipeline.Input) (flowSource, error) {
	historyCount := 0
	for _, path := range input.Paths {
		if history.IsHistory(path) {
			historyCount++
		}
	}
	directories := slices.Compact(slices.Sorted(slices.Values(input.Paths)))
	switch {
	case dataDirectory != "":
		directories = listHistories(dataDirectory)
		if len(directories) == 0 {
			return nil, fmt.Errorf("--data: %s has no flow history; give the --data directory of serve or sensor", dataDirectory)
		}
		warnOfRemoteSensors(term, dataDirectory)
	case historyCount == 0:
		return fileSource{input}, nil
	case historyCount < len(input.Paths):
		return nil, usageErrorf("a flow history cannot be searched together with other inputs")
	}
	return historySource{directories, history.Query{Since: input.Since, Until: input.Until, IncludesOngoing: true}}, nil
}

// listHistories returns the histories of serve and of the sensors that use dataDirectory.
func listHistories(dataDirectory string) []string {
	candidates := []string{filepath.Join(dataDirectory, history.DirectoryName)}
	entries, _ := os.ReadDir(dataDirectory) // an unreadable directory has no history
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), sensorDirectoryPrefix) {
			candidates = append(candidates, filepath.Join(dataDirectory, entry.Name(), history.DirectoryName))
		}
	}
	return slices.DeleteFunc(candidates, func(path string) bool { return !history.IsHistory(path) })
}

// warnOfRemoteSensors names the registered sensors whose history is not in dataDirectory.
func warnOfRemoteSensors(term *terminal, dataDirectory string) {
	sensors, _ := transport.ReadRegisteredSensors(dataDirectory) // a data directory need not have a registry
	var names []string
	for _, registeredSensor := range sensors {
		if !history.IsHistory(filepath.Join(dataDirectory, sensorDirectoryPrefix+registeredSensor.Name, history.DirectoryName)) {
			names = append(names, registeredSensor.Name)
		}
	}
	if len(names) > 0 {
		term.printMessage("The result lacks the flows that these sensors keep: %s. The console and the API include them.", strings.Join(names, ", "))
	}
}

type fileSource struct{ input pipeline.Input }

func (s fileSource) readFlows(ctx context.Context, search pipeline.Search, names *flow.Names, emit func(*flow.Batch) error) error {
	return pipeline.ReadFlows(ctx, s.input, search, names, emit)
}

func (s fileSource) groupFlows(ctx context.Context, search pipeline.Search, keys []*column.Column) ([]aggregate.Group, error) {
	return pipeline.GroupFlows(ctx, s.input, search, keys)
}

type historySource struct {
	directories []string
	period      history.Query
}

// selectHome returns the networks of --home if there are any, and otherwise those that serve recorded in the histories.
func selectHome(configured flow.HomeNetworks, directories []string) flow.HomeNetworks {
	if configured.HasPublicNetworks() {
		return configured
	}
	return history.ReadHome(directories...)
}

func (s historySource) prepareSearch(search pipeline.Search) (*history.Searcher, history.Query) {
	query := s.period
	query.Where = search.Where
	home := selectHome(search.Home, s.directories)
	return &history.Searcher{Directories: s.directories, Home: home, Inventory: search.Inventory, Indicators: search.Indicators}, query
}

func (s historySource) readFlows(ctx context.Context, search pipeline.Search, names *flow.Names, emit func(*flow.Batch) error) error {
	searcher, query := s.prepareSearch(search)
	if search.Top == 0 {
		return searcher.VisitLocalFlowsInOrder(ctx, query, names, emit)
	}
	add, flush := search.SortFlows(emit)
	if _, err := searcher.VisitFlows(ctx, query, names, add); err != nil {
		return err
	}
	return flush()
}

func (s historySource) groupFlows(ctx context.Context, search pipeline.Search, keys []*column.Column) ([]aggregate.Group, error) {
	searcher, query := s.prepareSearch(search)
	grouping, err := searcher.GroupFlows(ctx, query, keys, search.Order, search.Top)
	if err != nil {
		return nil, err
	}
	return grouping.Groups, nil
}
