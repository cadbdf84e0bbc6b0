package dga

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "looked up generated domain names through",
	Explanation: "A host looked up many random names that do not exist. Malware does this to find its control server.",
	BenignCauses: []string{
		"A browser that tests for DNS interception",
		"A mail server that checks the senders of spam",
	},
	NextSteps: []string{
		"Find the process that makes the queries.",
		"Check whether any of the names resolved, and block those that did.",
		"If the process is unknown, isolate the host.",
	},
}
