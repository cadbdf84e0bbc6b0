package beacon

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "kept in contact with",
	Explanation: "A host kept calling an unusual destination. Malware does this to receive commands from whoever controls it.",
	BenignCauses: []string{
		"A monitoring, backup or update agent",
		"A newly installed integration",
	},
	NextSteps: []string{
		"Find the process on the source that makes the connections.",
		"Look up who owns the destination.",
		"If nobody recognizes it, block the destination, isolate the host and replace its credentials.",
	},
}
