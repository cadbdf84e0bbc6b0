package flood

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action: "flooded",
	Explanation: "A service received far more traffic than it normally does, which can make it unavailable. " +
		"If the source is one of your hosts, it may be attacking others for a botnet.",
	BenignCauses: []string{
		"A load test",
		"A client that retries without a delay",
		"A sudden rise in real users",
	},
	NextSteps: []string{
		"Check whether the target is still available.",
		"If the source is internal, isolate it and find the process that sends the traffic.",
		"If it is external, block or rate-limit it upstream.",
	},
}
