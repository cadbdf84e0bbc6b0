// Package rbf is the method of "Towards an Intelligent Intrusion Detection
// System to Detect Malicious Activities in Cloud Computing": columns chosen by
// a random forest, hidden units at k-means centres, and a least-squares output.
package rbf

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/flowsieve/flowsieve/internal/ml/cluster"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/feature"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Config holds the parameters that differ between the published method and the default.
type Config struct {
	MaxCentres int // maximum number of hidden units
	Scaling    feature.Scaling
	// Tuned fits the centres to a class-balanced sample, and decreases β from the paper's value
	// while that improves held-out results. It also sets [Network.OutlierDistance].
	Tuned bool
	// EncoderTable, if set, is used instead of the training rows to fit the encoder.
	EncoderTable *table.Table
}

var (
	// Published is the paper's network. The paper gives no number of centres.
	Published = Config{MaxCentres: 64, Scaling: feature.MinMax}
	// Method uses the configuration with the best results on validation rows of public flow data.
	Method = Config{MaxCentres: 256, Scaling: feature.LogMinMax, Tuned: true}.Method()
)

// Method returns the method that fits a network with this configuration. It keeps all columns
// unless Options.Columns or Options.FeatureCount is set.
func (c Config) Method() model.Method {
	return model.Method{
		Name:       "rbf",
		Supervised: true,
		Balances:   []model.Balance{model.Undersample, model.SMOTE, model.ClassCosts, model.Bagging},
		Select:     forest.SelectColumns,
		Fit:        c.fitNetwork,
		New:        func() model.Predictor { return new(Network) },
	}
}

const (
	// baggingModelCount is the number of networks that bagging averages.
	baggingModelCount = 5
	// Bounds on the class size after balancing. The lower bound prevents one tiny class from
	// shrinking the others, and the upper bound limits SMOTE's memory.
	minClassRows, maxClassRows = 500, 100_000
)

func (c Config) fitNetwork(ctx context.Context, data *table.Table, options model.Options) (model.Predictor, model.Report, error) {
	c.MaxCentres = cmp.Or(options.CentreCount, c.MaxCentres)
	memberCount := 1
	if options.Balance == model.Bagging {
		memberCount = baggingModelCount
	}
	reportProgress := func(completed int) {
		options.ReportProgress(model.Progress{Stage: "fitting the network", Completed: completed, Total: 2 * memberCount})
	}
	encoder := feature.FitEncoder(cmp.Or(c.EncoderTable, data), c.Scaling, feature.MaxCategories)
	ensemble := &Network{
		Encoder: encoder,
		Centres: cluster.Centres{Width: encoder.Width()},
		Bias:    make([]float32, len(data.Classes)),
	}
	var report model.Report
	for i := range memberCount {
		seed := options.Seed*baggingModelCount + uint64(i)
		rows, costs := balanceClasses(data, options.Balance, seed)
		costs = options.ApplyClassCosts(data.Classes, costs)
		member := &Network{Encoder: encoder}
		reportProgress(2 * i)
		if err := c.fitHiddenLayer(ctx, member, rows, costs, seed); err != nil {
			return nil, report, err
		}
		reportProgress(2*i + 1)
		if err := member.solveOutputLayer(ctx, rows, costs); err != nil {
			return nil, report, err
		}
		ensemble.mergeNetwork(member, 1/float32(memberCount))
		report.RowCount = max(report.RowCount, min(rows.Len(), data.Len()))
	}
	if c.Tuned {
		ensemble.calibrateOutlierDistance(data, options.Seed)
	}
	reportProgress(2 * memberCount)
	report.Notes = []string{fmt.Sprintf("The network has %d centres on %d columns.", len(ensemble.Betas), data.Schema.Width())}
	return ensemble, report, nil
}

// balanceClasses returns the training rows, and the loss weight of a row of each class.
func balanceClasses(data *table.Table, strategy model.Balance, seed uint64) (*table.Table, []float32) {
	sizes := slices.DeleteFunc(data.ClassCounts(), func(count int) bool { return count == 0 })
	slices.Sort(sizes)
	switch strategy {
	case model.ClassCosts:
		return data, data.ClassWeights()
	case model.Undersample, model.Bagging:
		data = data.SelectRows(data.Undersample(max(sizes[(len(sizes)-1)/2], minClassRows), seed))
	case model.SMOTE:
		size := min(sizes[len(sizes)-1], maxClassRows)
		data = data.SelectRows(data.Undersample(size, seed)).SMOTE(size, seed)
	}
	return data, slices.Repeat([]float32{1}, len(data.Classes))
}

// mergeNetwork appends the hidden units of other to n, with their outputs multiplied by
// outputWeight.
func (n *Network) mergeNetwork(other *Network, outputWeight float32) {
	n.Centres.Points = append(n.Centres.Points, other.Centres.Points...)
	n.Betas = append(n.Betas, other.Betas...)
	for _, weight := range other.Weights {
		n.Weights = append(n.Weights, outputWeight*weight)
	}
	for class, bias := range other.Bias {
		n.Bias[class] += outputWeight * bias
	}
}
