package kernel

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestProductsMatchTheDefinition(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		for trial := range 1500 {
			rowCount := random.IntN(21)
			columnCount := random.IntN(150)
			depth := random.IntN(12)
			if trial%100 == 0 {
				depth += panelDepth * (1 + trial%3)
			}
			left := generatePaddedMatrix(random, rowCount, depth)
			right := generatePaddedMatrix(random, depth, columnCount)
			result := generatePaddedMatrix(random, rowCount, columnCount)
			fused := FusedOps{Accumulate: random.IntN(2) == 0, ReLU: random.IntN(2) == 0}
			if random.IntN(2) == 0 {
				fused.Bias = generateNoise(random, columnCount)
			}
			expected := result.fillCopy(func(i, j int) (sum float64) {
				for term := range depth {
					sum += left.at(i, term) * right.at(term, j)
				}
				if fused.Accumulate {
					sum += result.at(i, j)
				}
				if fused.Bias != nil {
					sum += float64(fused.Bias[j])
				}
				if fused.ReLU {
					return max(sum, 0)
				}
				return sum
			})
			name := fmt.Sprintf("%d×%d×%d", rowCount, depth, columnCount)
			transposedResult := result.clone()
			Mul(result, left, right, fused)
			assertClose(t, name, result.Data, expected.Data, 0, 1e-6*float64(depth+1))
			MulTransposed(transposedResult, generatePaddedMatrix(random, depth, rowCount).fillCopy(func(i, j int) float64 {
				return left.at(j, i)
			}), right, fused)
			assertClose(t, name+" transposed", transposedResult.Data, result.Data, 0, 0)
		}
	})
}

func TestRowProductIsIndependentOfBatch(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		const depth, columnCount = 37, 83
		right := generatePaddedMatrix(random, depth, columnCount)
		fused := FusedOps{Bias: generateNoise(random, columnCount)}
		for rowCount := 1; rowCount < 20; rowCount++ {
			left := generatePaddedMatrix(random, rowCount, depth)
			batchedMatrix := generatePaddedMatrix(random, rowCount, columnCount)
			single := generatePaddedMatrix(random, 1, columnCount)
			Mul(batchedMatrix, left, right, fused)
			for i := range rowCount {
				Mul(single, NewMatrix(left.Row(i), 1, depth), right, fused)
				assertClose(t, fmt.Sprintf("row %d of %d", i, rowCount), batchedMatrix.Row(i), single.Row(0), 0, 0)
			}
		}
	})
}

func TestTranspose(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		for rows := range 26 {
			for cols := range 26 {
				src := generatePaddedMatrix(random, cols, rows)
				dst := generatePaddedMatrix(random, rows, cols)
				expected := dst.fillCopy(func(i, j int) float64 { return src.at(j, i) })
				Transpose(dst, src)
				assertClose(t, fmt.Sprintf("%d×%d", rows, cols), dst.Data, expected.Data, 0, 0)
			}
		}
	})
}

func TestGather(t *testing.T) {
	runOnEveryPath(t, func(t *testing.T, random *rand.Rand) {
		rows := []int32{8, 0, 3, 3}
		src := generatePaddedMatrix(random, 9, 37)
		dst := generatePaddedMatrix(random, len(rows), 37)
		expected := dst.fillCopy(func(i, j int) float64 { return src.at(int(rows[i]), j) })
		Gather(dst, src, rows)
		assertClose(t, "rows", dst.Data, expected.Data, 0, 0)
	})
}

func BenchmarkMul(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][3]int{{38, 384, 64}, {96, 80, 29}, {96, 29, 80}, {96, 21, 29}, {32, 64, 64}} {
		rowCount := shape[0]
		depth := shape[1]
		columnCount := shape[2]
		left := NewMatrix(generateNoise(random, rowCount*depth), rowCount, depth)
		right := NewMatrix(generateNoise(random, depth*columnCount), depth, columnCount)
		result := NewMatrix(generateNoise(random, rowCount*columnCount), rowCount, columnCount)
		b.Run(fmt.Sprintf("%dx%dx%d", rowCount, depth, columnCount), func(b *testing.B) {
			for b.Loop() {
				Mul(result, left, right, FusedOps{})
			}
			b.ReportMetric(float64(2*rowCount*depth*columnCount*b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}
