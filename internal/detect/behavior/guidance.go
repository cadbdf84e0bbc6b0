package behavior

// Guidance explains a kind of incident to a reader who is not a network specialist.
type Guidance struct {
	// Action is the verb between an incident's source and its target in a narrative, in the past tense.
	Action string
	// Explanation says what the traffic is, and why it matters.
	Explanation string
	// BenignCauses are the usual innocent causes, and NextSteps what to do, in order.
	BenignCauses, NextSteps []string
}
