package newconnection

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "made a new connection to",
	Explanation: "A host with regular habits used a service that it had not used before. This can be an intruder's first step from that host.",
	BenignCauses: []string{
		"A release with a new dependency",
		"A failover, or an engineer debugging",
	},
	NextSteps: []string{
		"Compare the time with recent releases and changes.",
		"If none explains it, read the target's log of the session.",
		"Restrict the service to the hosts that need it.",
	},
}
