package training

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/ml/metrics"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/output/evaluation"
	"github.com/flowsieve/flowsieve/internal/pipeline/stage"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Evaluate compares the predictions of m with the input's labels, flow by flow. labeling extends
// the model's own. It fails if a file could not be read completely.
func Evaluate(ctx context.Context, in stage.Input, m *model.Model, labeling table.LabelMapping) (*evaluation.Result, error) {
	r := stage.NewRun()
	defer r.Close()
	in.LabelColumn = cmp.Or(in.LabelColumn, m.LabelColumn)
	labeling.BenignLabels = slices.Concat(m.Labelling.BenignLabels, labeling.BenignLabels)
	labeling.Grouping = cmp.Or(labeling.Grouping, m.Labelling.Grouping)
	_, labelFree := m.Predictor.(*autoencoder.Detector)
	if labelFree || len(m.Classes) == 1 || m.Labelling.Grouping == table.Binary {
		labeling.Grouping = table.Binary // the model does not distinguish attack classes
	} else if m.Labelling.Grouping == table.ByFamily && labeling.Grouping == table.ByLabel {
		labeling.Grouping = table.ByFamily
	}

	e := evaluator{model: m, labelling: labeling, names: r.Names}
	info, err := scoreInput(ctx, stage.Reader{Run: r}, in, m, false, collectPredictions, e.addPredictions)
	if err == nil {
		err = info.CheckComplete()
	}
	if err != nil {
		return nil, err
	}
	if len(e.scores) == 0 {
		return nil, errors.New("the input has no labels to compare with: name their column with --label, or use the score command")
	}
	result := e.buildResult()
	result.Inputs = in.Paths
	for i := range info.ReadResults {
		result.SkippedCount += int64(info.ReadResults[i].MalformedCount)
	}
	return result, nil
}

// labeledPredictions holds the labels and predictions of one batch.
type labeledPredictions struct {
	labels      []flow.LabelID
	predictions []model.Prediction
}

func collectPredictions(scoredBatch stage.ScoredBatch, out *labeledPredictions) {
	out.labels = out.labels[:0]
	out.predictions = append(out.predictions[:0], scoredBatch.Scores.Predictions...)
	for i := range scoredBatch.Flows {
		out.labels = append(out.labels, scoredBatch.Label(i))
	}
}

// evaluator accumulates predictions by label.
type evaluator struct {
	model     *model.Model
	labelling table.LabelMapping
	names     *flow.Names

	// labels is indexed by flow.LabelID.
	labels         []labelStats
	scores         []float32
	isAttack       []bool
	unlabeledCount int64
}

// labelStats counts the predictions for the flows with one label.
type labelStats struct {
	evaluation.LabelCounts
	class string
	// predictedCounts counts the flows by predicted class, offset so that index 0 is
	// [model.UnknownClass].
	predictedCounts []int
}

func (e *evaluator) addPredictions(chunk *labeledPredictions) error {
	for i, id := range chunk.labels {
		for int(id) >= len(e.labels) {
			if len(e.labels) > maxEvaluatedLabels {
				return fmt.Errorf("the label column has more than %d distinct values: check --label", maxEvaluatedLabels)
			}
			name := e.names.Labels.Get(flow.LabelID(len(e.labels)))
			e.labels = append(e.labels, labelStats{evaluation.LabelCounts{Name: name}, e.labelling.ClassName(name), make([]int, 1+len(e.model.Classes))})
		}
		label := &e.labels[id]
		prediction := chunk.predictions[i]
		if label.class == table.UnknownName {
			e.unlabeledCount++
			continue
		}
		label.RowCount++
		label.predictedCounts[prediction.Class-model.UnknownClass]++
		if prediction.Alert {
			label.AlertCount++
		}
		e.scores = append(e.scores, prediction.Score)
		e.isAttack = append(e.isAttack, label.class != table.BenignName)
	}
	return nil
}

// maxEvaluatedLabels allows for labels that were not in the training data.
const maxEvaluatedLabels = 4 * model.MaxClasses

func (e *evaluator) buildResult() *evaluation.Result {
	labels := slices.DeleteFunc(e.labels, func(l labelStats) bool { return l.RowCount == 0 })
	slices.SortFunc(labels, func(a, b labelStats) int { return cmp.Or(b.RowCount-a.RowCount, cmp.Compare(a.Name, b.Name)) })
	result := &evaluation.Result{
		Method:         e.model.Method,
		FPR:            e.model.FPR,
		Ranking:        metrics.NewRanking(e.scores, e.isAttack),
		UnlabeledCount: e.unlabeledCount,
	}

	// Class order: the model's classes, then those only in the input, then "unknown".
	positions := make(map[string]int)
	position := func(class string) int {
		key := table.NormalizeLabel(class)
		if _, isKnown := positions[key]; !isKnown {
			positions[key] = len(result.Classes)
			result.Classes = append(result.Classes, class)
		}
		return positions[key]
	}
	predictedIndexes := make([]int, 1+len(e.model.Classes))
	for class, name := range e.model.Classes {
		predictedIndexes[class-model.UnknownClass] = position(e.labelling.ClassName(name))
	}
	if e.labelling.Grouping == table.Binary {
		predictedIndexes[0] = position(table.AttackName)
	}
	learned := len(result.Classes)
	unseen := make(map[string]int)
	for _, label := range labels {
		if position := position(label.class); position >= learned {
			unseen[result.Classes[position]] += label.RowCount
		}
	}
	if e.labelling.Grouping != table.Binary && slices.ContainsFunc(labels, func(l labelStats) bool { return l.predictedCounts[0] > 0 }) {
		predictedIndexes[0] = position(table.UnknownName)
		result.Notes = append(result.Notes, `An alert of class "unknown" counts as the wrong class, but as a found attack.`)
	}

	result.Confusion = metrics.NewConfusion(len(result.Classes))
	for _, label := range labels {
		for class, rows := range label.predictedCounts {
			result.Confusion[position(label.class)][predictedIndexes[class]] += rows
		}
		if nonAlerts := label.RowCount - label.AlertCount; label.class == table.BenignName {
			result.Alerts.FP += label.AlertCount
			result.Alerts.TN += nonAlerts
		} else {
			result.Alerts.TP += label.AlertCount
			result.Alerts.FN += nonAlerts
		}
		result.Labels = append(result.Labels, label.LabelCounts)
	}
	if len(unseen) > 0 {
		result.Notes = append(result.Notes, formatUnseenClasses(unseen))
	}
	return result
}

func formatUnseenClasses(rowsByClass map[string]int) string {
	const maxListed = 8
	classes := slices.SortedFunc(maps.Keys(rowsByClass), func(a, b string) int { return cmp.Or(rowsByClass[b]-rowsByClass[a], cmp.Compare(a, b)) })
	list := strings.Join(classes[:min(maxListed, len(classes))], ", ")
	if len(classes) > maxListed {
		list += fmt.Sprintf(" and %d more", len(classes)-maxListed)
	}
	return "The model has no class for " + list + ", so it cannot name those rows; --classes binary measures attack against benign."
}
