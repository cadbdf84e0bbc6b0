package detect

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

// The kinds in this file have no detector package.

var anomalyGuidance = behavior.Guidance{
	Action:       "had unusual traffic with",
	Explanation:  "The traffic differs from what is normal on this network, and matches no known pattern of attack.",
	BenignCauses: []string{"A new application or release", "A rare job that the baseline did not include"},
	NextSteps: []string{
		"Read the evidence to see how the traffic differs.",
		"Ask the hosts' owner whether anything changed at that time.",
		"If it is expected, mark it benign or suppress it.",
	},
}

var indicatorGuidance = behavior.Guidance{
	Action:      "had traffic that matches a threat list with",
	Explanation: "A host communicated with an address or a domain that is on one of your threat lists.",
	BenignCauses: []string{
		"An outdated entry, or an address that many sites share",
		"A security tool that visits listed sites",
	},
	NextSteps: []string{
		"Read the list's entry, and check how recent it is.",
		"Check whether the connections carried data.",
		"If they did, block the destination and examine the host.",
	},
}

var ruleGuidance = behavior.Guidance{
	Action:      "had traffic that matches a rule with",
	Explanation: "Traffic matched a rule that your organization wrote.",
	BenignCauses: []string{
		"A rule that is wider than its author intended",
		"An approved exception that the rule does not list",
	},
	NextSteps: []string{
		"Read the rule's description, and follow its author's procedure.",
		"If the traffic is allowed, narrow the rule.",
	},
}
