package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/methods"
)

// modelFlags holds the flags shared by all commands that train a model.
type modelFlags struct {
	model.Options
	fprFlag *pflag.Flag
}

func (f *modelFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Method, "method", methods.Default, "training `method`: "+strings.Join(methods.Names(), ", "))
	flags.Float64Var(&f.FPR, "fpr", model.DefaultFPR,
		"target false-positive `rate`; if unset, a classifier predicts the most probable class, "+
			"and train --method autoencoder uses 0.05")
	setCompletionValues(flags, "method", methods.Names()...)
	f.fprFlag = flags.Lookup("fpr")
	flags.IntVar(&f.Epochs, "epochs", 0, "train for `N` epochs (default: determined from the data)")
	flags.Uint64Var(&f.Seed, "seed", model.DefaultSeed, "random `seed`")
}

// registerContextFeatures adds the flag that serve lacks, because it follows its --model.
func (f *modelFlags) registerContextFeatures(flags *pflag.FlagSet) {
	flags.BoolVar(&f.UseContextFeatures, "context-features", false, "also train on each flow's edge and on its client's hour")
}

func (f *modelFlags) buildOptions(term *terminal) (model.Options, model.Method, error) {
	options := f.Options
	options.Progress = term.showTrainingProgress
	method, err := methods.Find(options.Method)
	if err != nil {
		return options, method, wrapUsageError(err)
	}
	if options.FPR == 0 {
		return options, method, usageErrorf("--fpr must be positive, such as 0.001")
	}
	if method.Supervised && !f.fprFlag.Changed {
		options.FPR = 0
	}
	return options, method, wrapUsageError(method.ValidateOptions(options))
}

// densityFlags holds the flags that select DBSCAN and set its parameters.
type densityFlags struct{ cluster.DensityParams }

func (f *densityFlags) register(flags *pflag.FlagSet) {
	flags.Float64Var(&f.Eps, "eps", 0, "cluster by DBSCAN with this `radius` in latent space (default: adaptive clustering)")
	flags.IntVar(&f.MinPts, "min-pts", 0, "cluster by DBSCAN, where a core point has at least `N` neighbours")
}

func (f *densityFlags) buildDensity() (cluster.DensityParams, error) {
	if !(f.Eps >= 0) || f.MinPts < 0 {
		return f.DensityParams, usageErrorf("--eps and --min-pts must not be negative")
	}
	return f.DensityParams, nil
}
