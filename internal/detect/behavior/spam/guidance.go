package spam

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "sent mail to",
	Explanation: "A host that is not a known mail server contacted many mail servers. Infected hosts do this to send spam.",
	BenignCauses: []string{
		"A new mail server",
		"An application that was configured to bypass the mail relay",
	},
	NextSteps: []string{
		"Find the process that sends the mail.",
		"Allow outbound mail only from the mail relay.",
		"Check whether your public addresses are now on block lists.",
	},
}
