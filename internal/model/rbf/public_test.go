package rbf

import (
	"testing"

	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/modeltest"
	"github.com/flowsieve/flowsieve/internal/table"
)

func TestPublishedFourFeaturesOfNSLKDD(t *testing.T) {
	dataset := modeltest.LoadPublic(t, "nsl-kdd/KDDTrain+.txt.gz").Relabel(func(label string) string {
		if table.IsBenign(label) {
			return label
		}
		return "attack"
	}).NormalizeClasses()
	columns := []string{"flag", "logged_in", "same_srv_rate", "protocol_type"}
	for name, method := range map[string]model.Method{"default": Method, "published": Published.Method()} {
		var accuracy, mcc float64
		for seed := range uint64(3) {
			trainingRows, heldOutRows := dataset.Split(0.2, seed)
			trainedModel := trainModel(t, method, dataset.SelectRows(trainingRows), model.Options{Columns: columns, Seed: seed})
			confusion := computeConfusion(t, trainedModel, dataset.SelectRows(heldOutRows))
			accuracy += confusion.Accuracy() / 3
			mcc += confusion.MCC() / 3
		}
		t.Logf("%s: accuracy %.4f, MCC %.4f", name, accuracy, mcc)
		if accuracy < 0.95 || mcc < 0.90 {
			t.Error("metrics are too low, expected at least 0.95 and 0.90")
		}
	}
}
