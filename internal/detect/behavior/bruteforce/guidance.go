package bruteforce

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

var guidance = behavior.Guidance{
	Action:      "tried to log in to",
	Explanation: "A login service received many short connections in a row, which is how passwords are guessed.",
	BenignCauses: []string{
		"A job that retries with an expired password",
		"A health check on the login port",
	},
	NextSteps: []string{
		"Search the target's authentication log for a successful login from the sources.",
		"If there is one, reset that account and treat the target as compromised.",
		"Limit the service to known addresses, and require keys or a second factor.",
	},
}
