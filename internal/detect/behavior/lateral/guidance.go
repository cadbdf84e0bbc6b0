package lateral

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action: "made new administrative connections to",
	Explanation: "A host used remote administration on hosts that it had not administered before. " +
		"Intruders do this to spread from the first host that they control.",
	BenignCauses: []string{
		"A new deployment or configuration tool",
		"An administrator working from another host",
	},
	NextSteps: []string{
		"Find the account in the targets' authentication logs, and ask its owner.",
		"If the logins were not theirs, disable the account and isolate the source.",
		"Examine every target that accepted a session.",
	},
}
