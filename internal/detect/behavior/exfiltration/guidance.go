package exfiltration

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "uploaded data to",
	Explanation: "A host sent an unusual amount of data out of the network. This can be data theft.",
	BenignCauses: []string{
		"A new backup or a data migration",
		"A large release or a shared file",
	},
	NextSteps: []string{
		"Ask the host's owner whether the transfer was planned.",
		"If not, block the destination and preserve the host's disk and logs.",
		"Establish which data the host could read, and whether its loss must be reported.",
	},
}
