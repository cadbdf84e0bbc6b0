package incident

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Result holds the incidents of a scan, and the statistics needed to assess its coverage.
type Result struct {
	// Incidents is sorted by descending severity.
	Incidents []Incident
	// Suppressed has an entry for each suppression rule that matched a flow.
	Suppressed []Suppressed

	// Inputs are the paths as given, and Files is the number of files that they contained.
	Inputs []string
	Files  int
	// Records counts the records read, Flows the flows stitched from them, and Skipped the malformed
	// records.
	Records, Flows, Skipped int64
	// First and Last bound the flows' times. They are zero for input without timestamps.
	First, Last time.Time

	// Baseline describes the source of the model's baseline. It is empty if no model scored the
	// flows; Limits then gives the reason.
	Baseline string
	// Claimed counts the flows that match a behavior finding, and Flagged the other flows that the
	// model flagged. FPR is the model's target false-positive rate.
	Claimed, Flagged int64
	FPR              float64
	// Limits are warnings about what could not be analyzed, and why. If there are any, an empty
	// Incidents does not mean that the input is clean.
	Limits []string

	// Home holds the configured or inferred internal networks.
	Home flow.HomeNetworks

	// Traffic counts all flows over time.
	Traffic []Period
	// Map is a sample of the flows, projected from the model's latent space.
	Map []Point
	// Clusters describes the clusters of Map.
	Clusters []Cluster
}

// Cluster describes a set of flagged flows that are close in the model's latent space.
type Cluster struct {
	// Number is 1-based.
	Number    int       `json:"cluster"`
	FlowCount int64     `json:"flows"`
	Prototype Prototype `json:"prototype"`
	// Evidence lists the features in which the cluster differs most from the baseline.
	Evidence []finding.Evidence `json:"evidence"`
}

// Prototype is the flow that is most typical of a cluster.
type Prototype struct {
	File string `json:"file"`
	Line int64  `json:"line"`
	// Flow is nil if only its location is known.
	Flow *flow.Flow `json:"-"`
}

// Suppressed counts the incidents and flows that one suppression rule hid.
type Suppressed struct {
	Reason    string
	Incidents int
	Flows     int64
}

// Point is a flow projected onto the first two principal components of the latent space.
type Point struct {
	X, Y    float32
	Flagged bool
	// Cluster is the flow's 1-based cluster among the flagged flows, or 0 for none.
	Cluster int
	// Incident is the ID of the incident that contains the flow, or empty.
	Incident string
}
