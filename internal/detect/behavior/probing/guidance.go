package probing

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action: "probed",
	Explanation: "Hosts on the internet tried an exposed address. " +
		"This happens to every public address, and matters only if one of them then gets a session.",
	BenignCauses: []string{
		"Search engines for devices, and research scanners",
	},
	NextSteps: []string{
		"Check that each port that answered is meant to be public.",
		"If a prober went on to hold a session, read that service's log.",
	},
}
