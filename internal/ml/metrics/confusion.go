package metrics

// Confusion counts rows by class, as c[actual][predicted]. It is square.
type Confusion [][]int

// NewConfusion returns an empty matrix for classes numbered from zero.
func NewConfusion(classCount int) Confusion {
	confusion := make(Confusion, classCount)
	for i := range confusion {
		confusion[i] = make([]int, classCount)
	}
	return confusion
}

// Add counts one row.
func (c Confusion) Add(actual, predicted int) { c[actual][predicted]++ }

// Total is the number of rows.
func (c Confusion) Total() int {
	total := 0
	for _, row := range c {
		for _, count := range row {
			total += count
		}
	}
	return total
}

// Class returns the one-versus-rest counts of class.
func (c Confusion) Class(class int) BinaryCounts { return c.oneVersusRest(class, c.Total()) }

func (c Confusion) oneVersusRest(class, total int) BinaryCounts {
	counts := BinaryCounts{TP: c[class][class]}
	for other := range c {
		if other != class {
			counts.FN += c[class][other]
			counts.FP += c[other][class]
		}
	}
	counts.TN = total - counts.Total()
	return counts
}

// Accuracy is the fraction of rows whose predicted class is correct.
func (c Confusion) Accuracy() float64 {
	correctCount := 0
	for class := range c {
		correctCount += c[class][class]
	}
	return safeDivide(correctCount, c.Total())
}

// MacroF1 is the mean F1 of the classes.
func (c Confusion) MacroF1() float64 { return c.MacroAverage(BinaryCounts.F1) }

// MacroAverage averages metric, such as BinaryCounts.Precision, over the classes that occur in
// the labels or in the predictions.
func (c Confusion) MacroAverage(metric func(BinaryCounts) float64) float64 {
	sum := 0.0
	presentCount := 0
	total := c.Total()
	for class := range c {
		if counts := c.oneVersusRest(class, total); counts.TN < total {
			sum += metric(counts)
			presentCount++
		}
	}
	return sum / float64(max(presentCount, 1))
}

// MCC is the multiclass Matthews correlation (Gorodkin, 2004).
func (c Confusion) MCC() float64 {
	total := c.Total()
	rowCount := float64(total)
	var covariance, actualVariance, predictedVariance float64
	for class := range c {
		b := c.oneVersusRest(class, total)
		actual := float64(b.TP + b.FN)
		predicted := float64(b.TP + b.FP)
		covariance += rowCount*float64(b.TP) - actual*predicted
		actualVariance += actual * (rowCount - actual)
		predictedVariance += predicted * (rowCount - predicted)
	}
	return computeCorrelation(covariance, actualVariance, predictedVariance)
}
