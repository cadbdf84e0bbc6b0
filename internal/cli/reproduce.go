package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/research/study"
	"github.com/flowsieve/flowsieve/internal/research/study/result"
)

type reproduceFlags struct {
	input     inputFlags
	settings  result.Settings
	testPaths []string

	asJSON                                 bool
	reportPath, splitPath, predictionsPath string
}

func newReproduceCommand(term *terminal) *cobra.Command {
	var flagValues reproduceFlags
	command := &cobra.Command{
		Use:   "reproduce " + strings.Join(study.Names(), "|") + " PATH...",
		Short: "Reproduce a paper's experiment, as published and without data leakage",
		Long: "Reproduce runs a paper's experiment on your copy of its dataset. It prints the published result,\n" +
			"the result of the published protocol, and the result of a strict protocol that splits first, fits only\n" +
			"on the training rows, and removes their duplicates from the test set. autoencoder and cnn were published on\n" +
			"CSE-CIC-IDS2018, mlstm on NSL-KDD, and rbf on NSL-KDD and Bot-IoT.",
		Example: "  flowsieve reproduce rbf KDDTrain+.txt KDDTest+.txt\n" +
			"  flowsieve reproduce cnn cse-cic-ids2018/ --report cnn.html",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("a study name and its data are required; the studies are: " + strings.Join(study.Names(), ", "))
			}
			if _, err := study.Find(args[0]); err != nil {
				return err
			}
			return requirePaths(command, args[1:])
		},
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return study.Names(), cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(command *cobra.Command, args []string) error {
			studyResult, err := flagValues.runStudy(command.Context(), term, args[0], args[1:])
			if err != nil {
				return err
			}
			term.endProgress()
			studyResult.Version = getVersion()
			studyResult.Command = flagValues.buildCommandLine(command, args, studyResult.Settings)
			err = term.writeOptionalOutput(command.Context(), flagValues.reportPath, studyResult.WriteHTML)
			if flagValues.asJSON {
				return cmp.Or(err, studyResult.WriteJSON(term.stdout))
			}
			return cmp.Or(err, studyResult.WriteText(term.stdout, getTerminalWidth(term.stdout)))
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&flagValues.asJSON, "json", false, "write one JSON object, including the settings needed to repeat the run")
	flags.StringVar(&flagValues.reportPath, "report", "", "also write the tables and charts to this HTML `file`")
	flags.StringVar(&flagValues.splitPath, "save-split", "", "write each row's partition in each split to this CSV `file`")
	flags.StringVar(&flagValues.predictionsPath, "save-predictions", "",
		"write each model's prediction for each test row to this CSV `file`")
	flags.StringArrayVar(&flagValues.testPaths, "test", nil, "`path` of test-only data (KDDTest+ is detected by its file name)")
	flags.Uint64Var(&flagValues.settings.Seed, "seed", model.DefaultSeed, "first random `seed`")
	flags.IntVar(&flagValues.settings.RepeatCount, "repeats", 0, "run `N` seeds (default 5, and 3 for cnn)")
	flags.IntVar(&flagValues.settings.Epochs, "epochs", 0, "train for `N` epochs (default: as in the paper)")
	flags.IntVar(&flagValues.settings.SearchBudget, "budget", 0, "run `N` trials in the mlstm searches")
	flags.IntVar(&flagValues.settings.MaxRows, "max-rows", 0,
		"sample a larger input down to about `N` rows (default up to 2 million)")
	flagValues.input.register(flags)
	return command
}

// maxRepeats is the upper limit of --repeats, far above what a variance estimate needs.
const maxRepeats = 1000

func (f *reproduceFlags) validate(paths []string) error {
	settings := f.settings
	if min(settings.RepeatCount, settings.Epochs, settings.SearchBudget, settings.MaxRows) < 0 ||
		settings.RepeatCount > maxRepeats {
		return usageErrorf("--repeats, --epochs, --budget and --max-rows must not be negative, and --repeats must be at most %d",
			maxRepeats)
	}
	outputs := []string{f.reportPath, f.splitPath, f.predictionsPath}
	return cmp.Or(requireFilePaths("--report, --save-split and --save-predictions", outputs...), checkOutputs(paths, outputs...))
}

func (f *reproduceFlags) runStudy(
	ctx context.Context, term *terminal, name string, paths []string,
) (studyResult *result.Result, err error) {
	paths = slices.Concat(f.testPaths, paths) // test paths first, so that a duplicate file keeps its test name
	input, err := f.input.buildInput(term, paths)
	if err == nil {
		err = f.validate(paths)
	}
	if err != nil {
		return nil, err
	}
	selectedStudy, err := study.Find(name)
	if err != nil {
		return nil, err
	}
	input.OnReadResults = term.printReadSummaryWithColumns
	input.KeepCopies = true // a file's name assigns it to a split, and the audit reports duplicate rows
	dataset, err := training.ReadDataset(ctx, input, f.settings.MaxRows)
	if err != nil {
		return nil, err
	}
	options := study.Options{Settings: f.settings, Progress: term.showTrainingProgress}
	for _, object := range source.ListObjects(ctx, f.testPaths, &input.Options) {
		options.TestFiles = append(options.TestFiles, object.Name)
	}
	err = term.writeOutputOrNil(ctx, f.splitPath, func(splits io.Writer) error {
		return term.writeOutputOrNil(ctx, f.predictionsPath, func(predictions io.Writer) (err error) {
			options.Splits = splits
			options.Predictions = predictions
			studyResult, err = selectedStudy.Run(ctx, dataset, options)
			return err
		})
	})
	return studyResult, err
}

// writeOutputOrNil calls writeOutput, or calls writeContent with a nil writer if path is empty.
func (t *terminal) writeOutputOrNil(ctx context.Context, path string, writeContent func(io.Writer) error) error {
	if path == "" {
		return writeContent(nil)
	}
	return t.writeOutput(ctx, path, writeContent)
}

// buildCommandLine returns a command line that reproduces the result.
func (f *reproduceFlags) buildCommandLine(command *cobra.Command, args []string, settings result.Settings) []string {
	commandLine := []string{"flowsieve", "reproduce"}
	for _, arg := range args {
		commandLine = append(commandLine, source.RedactURLs(arg))
	}
	for _, path := range f.testPaths {
		commandLine = append(commandLine, "--test", source.RedactURLs(path))
	}
	commandLine = append(commandLine, "--seed", strconv.FormatUint(settings.Seed, 10),
		"--repeats", strconv.Itoa(settings.RepeatCount))
	for _, name := range []string{"epochs", "budget", "max-rows", "label", "since", "until"} {
		if flag := command.Flag(name); flag.Changed {
			commandLine = append(commandLine, "--"+name, flag.Value.String())
		}
	}
	return append(commandLine, f.input.formatParserArguments()...)
}
