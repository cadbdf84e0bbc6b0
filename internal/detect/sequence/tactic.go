package sequence

import (
	"cmp"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
)

// EntryTactic is the ATT&CK tactic of a sequence's entry.
const EntryTactic = "Initial access"

// techniqueTactics has the ATT&CK techniques whose tactic is not their detector's stage.
var techniqueTactics = map[string]string{
	"T1595": "Reconnaissance",
	"T1133": EntryTactic,
	"T1210": "Lateral movement",
	"T1071": "Command and control",
	"T1496": "Impact",
}

// lookUpTactic returns the name of the ATT&CK tactic of inc.
func lookUpTactic(inc *incident.Incident) string {
	technique, _, _ := strings.Cut(inc.Technique, ".")
	stage := strings.ReplaceAll(string(detect.DescribeKind(inc.Kind).Stage), "-", " ")
	return cmp.Or(techniqueTactics[technique], textfmt.Capitalize(stage), "Other")
}
