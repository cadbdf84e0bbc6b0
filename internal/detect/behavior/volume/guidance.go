package volume

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action: "moved an unusual amount of data with",
	Explanation: "A host exchanged far more data with a service than it usually does. " +
		"Intruders collect data in this way before they take it out.",
	BenignCauses: []string{
		"A backup, a restore or a one-off export",
		"A replica or a cache that is being rebuilt",
	},
	NextSteps: []string{
		"Ask the service's owner whether a job ran at that time.",
		"Read the service's log to see which data was involved.",
		"Check whether the host then sent data out of the network.",
	},
}
