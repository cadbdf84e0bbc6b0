package dnstunnel

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "sent data in DNS queries to",
	Explanation: "A host put data into the names that it looked up. This carries commands or stolen data past firewalls.",
	BenignCauses: []string{
		"Security software that checks reputations over DNS",
		"A service that encodes identifiers in its host names",
	},
	NextSteps: []string{
		"Look up who owns the domain.",
		"Find the process that makes the queries.",
		"If nobody recognizes it, block the domain at the resolver and isolate the host.",
	},
}
