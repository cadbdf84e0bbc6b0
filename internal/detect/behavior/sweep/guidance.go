package sweep

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "probed",
	Explanation: "One host tried the same port on many addresses. Intruders do this to map a network, and worms to spread.",
	BenignCauses: []string{
		"A vulnerability scanner or an asset inventory",
		"Monitoring that discovers its targets by address range",
	},
	NextSteps: []string{
		"Ask whether the source is an approved scanner.",
		"Check what the source did next on the hosts that answered.",
		"If the source is internal and nobody ran the sweep, isolate it.",
	},
}
