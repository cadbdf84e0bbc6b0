package nn

// LatentLayer is the index in [NewAutoencoderSpecs] of the layer that outputs the latent vector.
const LatentLayer = 1

// NewAutoencoderSpecs returns four dense layers of hiddenUnits, latentUnits, hiddenUnits and
// inputWidth outputs, with ReLU on all but the last.
func NewAutoencoderSpecs(inputWidth, hiddenUnits, latentUnits int) []Spec {
	return []Spec{Dense(hiddenUnits).WithReLU(), Dense(latentUnits).WithReLU(), Dense(hiddenUnits).WithReLU(), Dense(inputWidth)}
}

// NewConvolutionalSpecs returns three blocks of convolution, batch normalisation and pooling,
// followed by three dense layers that output logits. The input has one single-channel step per
// feature.
func NewConvolutionalSpecs(classCount int) []Spec {
	const filters, width, hiddenUnits = 64, 6, 64
	var specs []Spec
	for range 3 {
		specs = append(specs, Conv1D(filters, width).WithReLU(), BatchNorm(), MaxPool())
	}
	return append(specs, Flatten(), Dense(hiddenUnits).WithReLU(), Dropout(0.5), Dense(hiddenUnits).WithReLU(), Dense(classCount))
}

// NewRecurrentSpecs returns a recurrent layer followed by a dense layer that outputs logits.
func NewRecurrentSpecs(cell Cell, units, classCount int) []Spec {
	return []Spec{Recurrent(cell, units), Dense(classCount)}
}
