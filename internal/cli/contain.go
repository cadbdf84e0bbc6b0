package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/output/contain"
	"github.com/flowsieve/flowsieve/internal/pipeline"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

type containFlags struct {
	scan          scanFlags
	platform      string
	dataDirectory string
	isJSON        bool
}

func newContainCommand(term *terminal) *cobra.Command {
	var flagValues containFlags
	command := &cobra.Command{
		Use:   "contain ID [PATH...]",
		Short: "Draft firewall rules that block an incident",
		Long: "Contain scans the input again, and drafts the narrowest block of the incident whose id begins with ID.\n" +
			"Give it the paths and flags that scan had. Each draft lists the other traffic in the input that it\n" +
			"would have blocked, and how to undo it. Contain never applies a draft.\n\n" +
			"With --data, it drafts for an incident that serve stored, and measures in the flow history.",
		Example: "  flowsieve contain INCIDENT_ID logs/ --platform aws-nacl\n  flowsieve contain INCIDENT_ID --data /var/lib/flowsieve",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return flagValues.run(command.Context(), term, args[0], args[1:])
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	names := configfile.FormatChoices(contain.ListPlatforms())
	flags.StringVar(&flagValues.platform, "platform", "", "draft for this `platform` only: "+strings.Join(names, ", "))
	flags.BoolVar(&flagValues.isJSON, "json", false, "write each draft as a line of JSON")
	flags.StringVar(&flagValues.dataDirectory, "data", "", "data `directory` of serve, in place of PATH")
	setCompletionValues(flags, "platform", names...)
	flagValues.scan.registerDetectionFlags(command)
	return command
}

func (f *containFlags) run(ctx context.Context, term *terminal, idPrefix string, paths []string) error {
	platforms := contain.ListPlatforms()
	if f.platform != "" {
		platform, err := contain.LookupPlatform(f.platform)
		if err != nil {
			return usageErrorf("--platform: %w", err)
		}
		platforms = []contain.Platform{platform}
	}
	if (f.dataDirectory == "") == (len(paths) == 0) {
		return usageErrorf("give either the paths that scan had, or --data with the data directory of serve")
	}
	if f.dataDirectory != "" {
		return f.runOnStore(ctx, term, strings.ToLower(idPrefix), platforms)
	}
	if slices.Contains(paths, "-") {
		return usageErrorf("contain reads its input twice, so it cannot be standard input")
	}
	input, err := f.scan.input.buildInput(term, paths)
	if err != nil {
		return err
	}
	options, err := f.scan.buildScanOptions(term, input)
	if err != nil {
		return err
	}
	foundIncident, drafts, err := pipeline.DraftContainment(ctx, input, options, strings.ToLower(idPrefix), platforms)
	if err != nil {
		return err
	}
	return term.writeStdout(ctx, func(w io.Writer) error { return f.writeDrafts(w, foundIncident, drafts) })
}

// runOnStore works whether or not serve is running.
func (f *containFlags) runOnStore(ctx context.Context, term *terminal, idPrefix string, platforms []contain.Platform) error {
	network, err := f.scan.network.loadNetwork(term)
	if err != nil {
		return err
	}
	_, err = os.Stat(filepath.Join(f.dataDirectory, store.FileName))
	if err != nil {
		return fmt.Errorf("data directory %s has no store: %w", f.dataDirectory, err)
	}
	database, err := store.OpenShared(ctx, f.dataDirectory)
	if err != nil {
		return err
	}
	defer database.Close()
	foundIncident, err := database.FindIncident(ctx, idPrefix)
	if err != nil {
		return err
	}
	warnOfRemoteSensors(term, f.dataDirectory)
	directories := listHistories(f.dataDirectory)
	searcher := &history.Searcher{Directories: directories, Home: selectHome(network.Home, directories)}
	drafts, err := live.NewArchive(database.Reader, searcher).DraftContainment(ctx, foundIncident, platforms)
	if err != nil {
		return err
	}
	return term.writeStdout(ctx, func(w io.Writer) error { return f.writeDrafts(w, &foundIncident.Incident, drafts) })
}

func (f *containFlags) writeDrafts(w io.Writer, foundIncident *incident.Incident, drafts []*contain.Draft) error {
	for i, draft := range drafts {
		var err error
		if f.isJSON {
			err = json.NewEncoder(w).Encode(draft)
		} else {
			fmt.Fprint(w, strings.Repeat("\n", min(i, 1)))
			err = draft.WriteScript(w, foundIncident.Summary)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
