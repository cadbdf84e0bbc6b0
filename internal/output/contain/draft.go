package contain

import (
	"encoding/json"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
)

// Platform is a kind of firewall.
type Platform struct {
	Name, Title string
	// write fills draft for blocks. Every resource that it creates is called name, or begins with it.
	write func(draft *Draft, name string, blocks []block)
}

func (p Platform) String() string { return p.Name }

// ListPlatforms returns all platforms.
func ListPlatforms() []Platform {
	return []Platform{
		{"aws-nacl", "AWS network ACL", writeNetworkACL},
		{"aws-sg", "AWS security group", writeSecurityGroup},
		{"gcp", "Google Cloud firewall rule", writeGoogleFirewall},
		{"azure", "Azure network security group", writeAzureRules},
		{"kubernetes", "Kubernetes NetworkPolicy", writeNetworkPolicy},
		{"nftables", "nftables", writeNftables},
	}
}

// LookupPlatform returns the platform called name.
func LookupPlatform(name string) (Platform, error) {
	return configfile.ParseChoice(name, "a platform", ListPlatforms())
}

// Draft is the block of one incident on one platform.
type Draft struct {
	Platform string `json:"platform"`
	Title    string `json:"title"`
	// Notes say what to check before applying the draft.
	Notes []string `json:"notes"`
	// Apply and Undo are shell scripts. They fail if a variable that Notes names is not set.
	Apply string `json:"apply"`
	Undo  string `json:"undo"`
	// Resources holds what Apply creates, as request bodies of the platform's API.
	Resources []any `json:"resources,omitempty"`
	// Where is a filter expression for all the traffic that the draft blocks.
	Where string `json:"where"`
	// Impact is nil until it is measured.
	Impact *Impact `json:"impact,omitempty"`

	planner      *Planner
	commandCount int
}

// object is a JSON object of a platform's API.
type object = map[string]any

// addResource records a request body, and returns it as one shell word.
func (d *Draft) addResource(resource object) string {
	d.Resources = append(d.Resources, resource)
	encodedBytes, _ := json.Marshal(resource) // strings, numbers and lists always encode
	return shellescape.Quote(string(encodedBytes))
}

func (d *Draft) addApply(format string, args ...any) {
	d.Apply += fmt.Sprintf(format+"\n", args...)
	d.commandCount++
}

// addCheck stops Apply with message unless the shell condition holds.
func (d *Draft) addCheck(condition, message string) {
	d.addApply(`%s || { echo "%s" >&2; exit 1; }`, condition, message)
}

// stopAtFirstError runs Apply in a subshell, so that a failure does not end the shell that it was pasted into.
func (d *Draft) stopAtFirstError() {
	if d.commandCount > 1 {
		d.Apply = "(\nset -e\n" + d.Apply + ")\n"
	}
}

func (d *Draft) addUndo(format string, args ...any) { d.Undo += fmt.Sprintf(format+"\n", args...) }

// addBlocked extends Where by the connections that b denies.
func (d *Draft) addBlocked(b block) {
	condition := fmt.Sprintf("src in %s && dst in %s", formatList(b.clients), formatList(b.servers))
	var services []string
	for _, s := range b.services {
		services = append(services, fmt.Sprintf("proto == %d", s.proto))
		if s.port != 0 {
			services[len(services)-1] += fmt.Sprintf(" && dport == %d", s.port)
		}
	}
	if services != nil {
		condition += " && (" + strings.Join(services, " || ") + ")"
	}
	if d.Where != "" {
		d.Where += " || "
	}
	d.Where += condition
}

func formatList[T any](values []T) string {
	return `["` + strings.Join(configfile.FormatChoices(values), `", "`) + `"]`
}

func joinValues[T any](values []T, separator string) string {
	return strings.Join(configfile.FormatChoices(values), separator)
}
