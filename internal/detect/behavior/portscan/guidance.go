package portscan

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "scanned the ports of",
	Explanation: "One host tried many ports of another to learn which services it runs. Intruders do this to choose what to attack.",
	BenignCauses: []string{
		"A vulnerability scanner or an asset inventory",
		"An administrator testing a firewall",
	},
	NextSteps: []string{
		"Ask whether the source is an approved scanner.",
		"Check the ports that answered, and close those that need not be open.",
		"If the source is internal and nobody ran the scan, isolate it.",
	},
}
