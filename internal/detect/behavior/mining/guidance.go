package mining

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "exchanged mining traffic with",
	Explanation: "A host's traffic resembles that of a cryptocurrency miner. Intruders run miners at the owner's expense.",
	BenignCauses: []string{
		"Another long-lived service on a port that mining pools also use",
	},
	NextSteps: []string{
		"Check the host's processor load and its processes.",
		"If it runs a miner, block the pool and rebuild the host.",
		"Find how the miner was installed, and check the cloud account for new instances.",
	},
}
