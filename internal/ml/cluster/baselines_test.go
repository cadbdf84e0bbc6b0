package cluster

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// generateBlobs returns 100 two-dimensional points in four overlapping clusters. It uses the
// MINSTD generator, which is easy to reproduce in Python.
func generateBlobs(state int64) []float32 {
	const modulus = 1<<31 - 1
	var data []float32
	for i := range 100 {
		for j := range 2 {
			sum := 0.0
			for range 2 {
				state = state * 48271 % modulus
				sum += float64(state) / modulus
			}
			data = append(data, float32(sum*(1+float64(i%4)/2)+float64(3*(i%4>>j&1))))
		}
	}
	return data
}

// newLabelFormatter returns a function that formats label 0 as "a", 1 as "b" and so on, and
// Noise as ".".
func newLabelFormatter(t *testing.T) func([]int32, error) string {
	return func(labels []int32, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		for _, label := range labels {
			text.WriteByte(".abcdefghijklmnopqrstuvwxyz"[label+1])
		}
		return text.String()
	}
}

// The labels are those of sklearn.cluster.OPTICS(min_samples), version 1.9.1.
func TestOPTICSEqualsScikitLearn(t *testing.T) {
	for _, testCase := range []struct {
		data     []float32
		minPts   int
		expected string
	}{
		{generateBlobs(1), 5, ".c.d.b...c...c.d.....ce..be..ce..b..ac.dac...c.dab...ce..c...b...b...b.d..eda..dab.d.c...b.d.ceda.e."},
		{generateBlobs(2), 8, "abdbab..abdcab..abdcabdcabd.abdcab..abdcabd.ab.cabdcabdcabd.abd.abd.ab.cabdcabdcabdcabd.abdcabdcabd."},
		{generateBlobs(3), 4, "...f...f..gead.....e..g..bhe...eab.e..g..cgf.c.f..gfa.g..c.f.bh..d...c.fad.ea.hf.b.e..he...f..h..dhe"},
		{
			append(generateBlobs(1)[:80], slices.Repeat(generateBlobs(1)[:6], 6)...),
			5,
			"abceabeeabdeabdeabceabdeabdeabdeabeeabeeabcabcabcabcabcabc",
		},
	} {
		if actual := newLabelFormatter(t)(OPTICS(t.Context(), testCase.data, 2, testCase.minPts)); actual != testCase.expected {
			t.Errorf("MinPts %d:\n  actual %s\nexpected %s", testCase.minPts, actual, testCase.expected)
		}
	}
}

// The labels are those of sklearn.cluster.AgglomerativeClustering(k), version
// 1.9.1, renumbered by their first point.
func TestWardEqualsScikitLearn(t *testing.T) {
	for clusterCount, expected := range map[int]string{
		2:  strings.Repeat("aabb", 25),
		4:  "abcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabcdabccabcdabcdabcdabcdabccabcdabcdabcc",
		11: "abcdaefdabghabgiaejhabkhaekhabkdaefiabfiabcdabjdaegiabkiabgiaeciaeffaegiabkiaecdaefiabcfaejiabkiabkj",
	} {
		if actual := newLabelFormatter(t)(Ward(t.Context(), generateBlobs(1), 2, clusterCount)); actual != expected {
			t.Errorf("%d clusters:\n  actual %s\nexpected %s", clusterCount, actual, expected)
		}
	}
}

// The labels are those of sklearn.cluster.DBSCAN(eps, min_samples), version 1.9.1.
func TestDBSCANEqualsScikitLearn(t *testing.T) {
	for density, expected := range map[DensityParams]string{
		{0.5, 4}: "da...bc.da..da.edb...af.dbf.daf.db.gdaceda..d...db.hdafgda.cdb.gdbc.db.e..fedb..dbchda..db.hdafhd.f.",
		{0.8, 7}: "ab.cabc.ab..ab.cab..abd.abd.abd.ab.cabccab..ab.cab.cabdcab.cab.cab..ab.cabdcab.cab.cab..ab.cabdcabd.",
	} {
		clustering, err := DBSCAN(t.Context(), generateBlobs(1), 2, density)
		if err != nil {
			t.Fatal(err)
		}
		if actual := newLabelFormatter(t)(clustering.Labels, nil); actual != expected {
			t.Errorf("%v:\n  actual %s\nexpected %s", density, actual, expected)
		}
	}
}

func TestCentresEqualReferences(t *testing.T) {
	sortCentres := func(centres Centres, err error) [][]float32 {
		if err != nil {
			t.Fatal(err)
		}
		return slices.SortedFunc(slices.Chunk(centres.Points, 2), slices.Compare)
	}
	// scipy.optimize.minimize (BFGS, version 1.18.1) of the fuzzy objective, Σᵢ 1/Σₖ ‖xᵢ-cₖ‖⁻².
	expected := [][]float32{{0.9868, 1.1075}, {1.7034, 5.2894}, {4.5031, 1.6402}, {5.2556, 5.1757}}
	if diff := cmp.Diff(
		expected, sortCentres(FuzzyCMeans(t.Context(), generateBlobs(1), 2, 4, 1)), cmpopts.EquateApprox(0, 2e-3),
	); diff != "" {
		t.Errorf("fuzzy c-means: %s", diff)
	}
	// sklearn.cluster.KMeans(4, n_init=20), version 1.9.1.
	expected = [][]float32{{0.9735, 1.0673}, {1.8112, 5.0796}, {4.496, 1.5625}, {5.1438, 5.1018}}
	if diff := cmp.Diff(
		expected, sortCentres(KMeans(t.Context(), generateBlobs(1), 2, 4, 1)), cmpopts.EquateApprox(0, 2e-3),
	); diff != "" {
		t.Errorf("k-means: %s", diff)
	}
}

func TestReferenceAlgorithmsOnFewOrNonFinitePoints(t *testing.T) {
	data := []float32{1, float32(math.NaN()), 1, 5}
	if actual := newLabelFormatter(t)(Ward(t.Context(), data, 1, 2)); actual != "a.ab" {
		t.Errorf("Ward gives %s", actual)
	}
	if actual := newLabelFormatter(t)(Ward(t.Context(), data, 1, 9)); actual != "a.bc" {
		t.Errorf("Ward gives %s for more clusters than points", actual)
	}
	if actual := newLabelFormatter(t)(OPTICS(t.Context(), data, 1, 4)); actual != "...." {
		t.Errorf("OPTICS gives %s", actual)
	}
	centres, err := FuzzyCMeans(t.Context(), data, 1, 3, 1)
	slices.Sort(centres.Points)
	if err != nil || !slices.Equal(centres.Points, []float32{1, 5}) {
		t.Errorf("fuzzy c-means gives %v, %v", centres, err)
	}
}
