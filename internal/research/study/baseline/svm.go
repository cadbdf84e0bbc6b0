package baseline

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/flowsieve/flowsieve/internal/base/parallel"
	"github.com/flowsieve/flowsieve/internal/ml/kernel"
	"github.com/flowsieve/flowsieve/internal/ml/nn"
	"github.com/flowsieve/flowsieve/internal/model/neural"
)

const (
	// passesPerEpoch gives the SVM more passes than a network, because a pass is cheaper.
	passesPerEpoch = 10
	// svmTolerance stops the descent once no row's gradient exceeds it.
	svmTolerance = 1e-4
)

// TrainSVM trains a linear one-vs-rest support vector machine with the objective of
// scikit-learn's LinearSVC: squared hinge loss, C = 1.
func TrainSVM(ctx context.Context, set neural.TrainingSet, epochs int, seed uint64) (*neural.Classifier, error) {
	encoder, inputs := encodeSet(set)
	classCount := len(set.Classes)
	network, err := nn.New(nn.NewVectorShape(inputs.Cols), []nn.Spec{nn.Dense(classCount)}, seed)
	if err != nil {
		return nil, err
	}
	description := network.Describe()
	weights := description.Layers[0].FindTensor("weights").Values
	bias := description.Layers[0].FindTensor("bias").Values
	err = parallel.For(ctx, classCount, func(_, class int) {
		var normal []float32
		normal, bias[class] = fitHyperplane(ctx, inputs, set.Labels, int32(class), epochs*passesPerEpoch, seed)
		for j, weight := range normal {
			weights[j*classCount+class] = weight
		}
	})
	return &neural.Classifier{Encoder: encoder, Network: description}, err
}

// fitHyperplane separates class from the rest by dual coordinate descent (Hsieh et al., 2008,
// algorithm 1).
func fitHyperplane(
	ctx context.Context,
	inputs kernel.Matrix,
	labels []int32,
	class int32,
	passCount int,
	seed uint64,
) (normal []float32, bias float32) {
	const ridge = 0.5 // 1/2C
	blas := blas32.Implementation()
	random := rand.New(rand.NewPCG(seed, uint64(class)))
	normal = make([]float32, inputs.Cols)
	alphas := make([]float32, inputs.Rows)
	curvatures := make([]float32, inputs.Rows)
	for i := range curvatures {
		curvatures[i] = blas.Sdot(inputs.Cols, inputs.Row(i), 1, inputs.Row(i), 1) + 1 + ridge
	}
	for maxGradient := math.Inf(1); passCount > 0 && maxGradient > svmTolerance && ctx.Err() == nil; passCount-- {
		maxGradient = 0
		for _, i := range random.Perm(inputs.Rows) {
			sign := float32(-1)
			if labels[i] == class {
				sign = 1
			}
			gradient := sign*(blas.Sdot(inputs.Cols, normal, 1, inputs.Row(i), 1)+bias) - 1 + ridge*alphas[i]
			if delta := max(-alphas[i], -gradient/curvatures[i]); delta != 0 {
				alphas[i] += delta
				bias += sign * delta
				blas.Saxpy(inputs.Cols, sign*delta, inputs.Row(i), 1, normal, 1)
				maxGradient = max(maxGradient, math.Abs(float64(gradient)))
			}
		}
	}
	return normal, bias
}
