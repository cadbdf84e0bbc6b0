package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/pipeline/training"
	"github.com/flowsieve/flowsieve/internal/table"
)

type trainFlags struct {
	input    inputFlags
	network  networkFlags
	training modelFlags

	outputPath string
	costs      map[string]string
	features   []string
	maxRows    int
}

func newTrainCommand(term *terminal) *cobra.Command {
	var flagValues trainFlags
	command := &cobra.Command{
		Use:   "train PATH... -o FILE",
		Short: "Train a model on flow records",
		Long: "Train fits a model for scan, score and eval. The methods auto and autoencoder learn a baseline,\n" +
			"using only the benign rows if the input has labels. The other methods require labels. Method auto\n" +
			"also trains a classifier if there are labels.",
		Example: "  flowsieve train last-week/ -o network.model\n" +
			"  flowsieve train KDDTrain+.txt --method forest --classes family -o kdd.model",
		Args: requirePaths,
		RunE: func(command *cobra.Command, paths []string) error {
			trainOptions, err := flagValues.buildTrainOptions(term)
			if err != nil {
				return err
			}
			input, err := flagValues.input.buildInput(term, paths)
			if err != nil {
				return err
			}
			input.OnReadResults = term.printReadSummaryWithColumns
			network, err := flagValues.network.loadNetwork(term)
			if err == nil {
				err = checkOutputs(slices.Concat(paths, flagValues.network.listFiles()), flagValues.outputPath)
			}
			if err != nil {
				return err
			}
			trainedModel, err := training.Train(command.Context(), input, network, trainOptions)
			if err != nil {
				return err
			}
			if err := trainedModel.Save(flagValues.outputPath); err != nil {
				return err
			}
			term.printModelSummary(trainedModel)
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&flagValues.outputPath, "output", "o", "", "write the model to this `file`")
	flagValues.training.register(flags)
	flagValues.training.registerContextFeatures(flags)
	registerLabelingFlags(flags, &flagValues.training.Labelling, "label")
	flags.StringSliceVar(&flagValues.features, "features", nil,
		"number of `features` to select, or the names of the columns to use")
	flags.StringVar((*string)(&flagValues.training.Balance), "balance", "",
		"class balancing `strategy`: none, undersample, smote, costs or bagging (default: depends on the method)")
	flags.StringToStringVar(&flagValues.costs, "costs", nil, "misclassification cost of `classes`, as U2R=20,benign=2")
	flags.IntVar(&flagValues.training.TrialBudget, "budget", 0,
		"try `N` networks for mlstm, and 12 times as many feature sets (default 8)")
	flags.IntVar(&flagValues.training.CentreCount, "centres", 0, "use at most `N` hidden units for rbf (default 256)")
	flags.IntVar(&flagValues.maxRows, "max-rows", 0, "sample a larger input down to about `N` rows (default up to 2 million)")
	setCompletionValues(flags, "balance", string(model.Unbalanced), string(model.Undersample), string(model.SMOTE),
		string(model.ClassCosts), string(model.Bagging))
	flagValues.network.register(flags)
	flagValues.input.register(flags)
	return command
}

func (f *trainFlags) buildTrainOptions(term *terminal) (trainOptions training.Options, err error) {
	switch {
	case isStdout(f.outputPath) || isStream(f.outputPath):
		return trainOptions, usageErrorf("-o is required, and must be a regular file")
	case f.maxRows < 0:
		return trainOptions, usageErrorf("--max-rows must not be negative")
	}
	f.training.FeatureCount, err = strconv.Atoi(strings.Join(f.features, ","))
	if err != nil {
		f.training.Columns = f.features
	}
	f.training.Costs = make(map[string]float64)
	for class, text := range f.costs {
		f.training.Costs[class], err = strconv.ParseFloat(text, 64)
		if err != nil {
			return trainOptions, usageErrorf("--costs: %q is not a number", text)
		}
	}
	trainOptions = training.Options{MaxRows: f.maxRows}
	var method model.Method
	trainOptions.Options, method, err = f.training.buildOptions(term)
	if err != nil {
		return trainOptions, err
	}
	if !f.training.fprFlag.Changed {
		trainOptions.FPR = method.DefaultFPR
	}
	for flag, isIgnored := range map[string]bool{
		"--budget":  trainOptions.TrialBudget > 0 && method.Name != "mlstm",
		"--centres": trainOptions.CentreCount > 0 && method.Name != "rbf",
		"--epochs":  trainOptions.Epochs > 0 && method.Name == "rbf",
	} {
		if isIgnored {
			term.printMessage("%s has no effect on method %s.", flag, method.Name)
		}
	}
	return trainOptions, nil
}

func registerLabelingFlags(flags *pflag.FlagSet, labeling *table.LabelMapping, defaultText string) {
	flags.StringVar((*string)(&labeling.Grouping), "classes", "",
		"grouping of labels into `classes`: label (one per label), family (of attacks) or binary (default: "+defaultText+")")
	setCompletionValues(flags, "classes", string(table.ByLabel), string(table.ByFamily), string(table.Binary))
	flags.StringSliceVar(&labeling.BenignLabels, "benign", nil,
		"additional `labels` that mean benign, besides benign, normal, 0 and false")
}

// printReadSummaryWithColumns prints the read summary, the label column and the dropped columns.
func (t *terminal) printReadSummaryWithColumns(readResults []source.ReadResult) {
	t.printReadSummary(readResults)
	var labels, dropped []string
	for i := range readResults {
		if label := readResults[i].LabelColumn; label != "" && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
		for _, column := range readResults[i].DroppedColumns {
			if !slices.Contains(dropped, column) {
				dropped = append(dropped, column)
			}
		}
	}
	if labels != nil {
		t.printMessage("Label column: %s.", strings.Join(labels, ", "))
	}
	if dropped != nil {
		t.printMessage("Dropped as identifiers or label leakage: %s.", strings.Join(dropped, ", "))
	}
}

func (t *terminal) printModelSummary(trainedModel *model.Model) {
	t.printMessage("Trained %s on %s of %s.",
		trainedModel.Method, textfmt.FormatCount(trainedModel.Report.RowCount, "row"),
		textfmt.FormatCount(trainedModel.Schema.Width(), "feature"))
	if len(trainedModel.Classes) > 1 && trainedModel.Method != autoencoder.Method.Name {
		t.printMessage("Classes: %s.", strings.Join(trainedModel.Classes, ", "))
	}
	if trainedModel.Report.HeldOutCount > 0 {
		t.printMessage("Flagged %s of %s; the --fpr target is %s.",
			textfmt.FormatPercent(trainedModel.Report.AchievedFPR()),
			textfmt.FormatCount(trainedModel.Report.HeldOutCount, "held-out benign row"),
			textfmt.FormatPercent(trainedModel.FPR))
	}
	for _, note := range trainedModel.Report.Notes {
		t.printMessage("%s", note)
	}
}
