package contain_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/output/contain"
)

// stubs replaces the platforms' programs by functions that record their arguments.
const stubs = `
record() { printf '%s\037' "$@" >> calls; printf '\036' >> calls; }
aws() {
  record "$@"
  case "$*" in
  *describe-network-acls*) printf %s "$EXISTING" ;;
  *"--output json"*) echo "${EXISTING:-"[{\"IpProtocol\":\"-1\"}]"}" ;;
  *"--output text"*) echo id ;;
  esac
}
az() { record "$@"; }
gcloud() { record "$@"; }
kubectl() {
  case "$1" in
  apply) record "$@" "$(cat)" ;;
  get) printf %s "$EXISTING" ;;
  *) record "$@" ;;
  esac
}
`

var scriptVariables = []string{
	"NETWORK_ACL_ID=acl", "FIRST_RULE=7", "SECURITY_GROUP_ID=sg", "INTERFACE_ID=eni", "NETWORK=vpc", "NSG_ID=nsg", "FIRST_PRIORITY=200", "NAMESPACE=prod",
}

// runWithStubs runs script in directory, and returns the arguments of all calls recorded there.
func runWithStubs(t *testing.T, directory, script string, variables ...string) (calls [][]string, err error) {
	t.Helper()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("sh is not installed")
	}
	command := exec.Command("sh", "-c", stubs+script)
	command.Dir = directory
	command.Env = append([]string{"PATH=" + os.Getenv("PATH")}, variables...)
	err = command.Run()
	log, _ := os.ReadFile(filepath.Join(directory, "calls")) // absent if nothing was called
	for call := range strings.FieldsFuncSeq(string(log), func(r rune) bool { return r == '\036' }) {
		calls = append(calls, strings.Split(strings.TrimSuffix(call, "\037"), "\037"))
	}
	return calls, err
}

// buildVariedDrafts returns drafts of each direction, address family and kind of service.
func buildVariedDrafts(t *testing.T) (drafts []map[string]*contain.Draft) {
	for _, protocols := range [][]flow.Proto{{flow.TCP}, {flow.TCP, flow.UDP, flow.ICMP}, {flow.SCTP, flow.ICMPv6}, {0}} {
		var flows []*flow.Flow
		for _, protocol := range protocols {
			for _, pair := range [][2]string{{"10.0.0.1", "10.0.0.2"}, {"203.0.113.9", "10.0.0.1"}, {"fd00::1", "2001:db8::9"}, {"2001:db8::9", "fd00::1"}} {
				f := newFlow(pair[0], pair[1], 4444, 1)
				f.Proto = protocol
				if protocol == 0 {
					f.Traits &^= flow.HasProto
				}
				flows = append(flows, f)
			}
		}
		drafts = append(drafts, buildDrafts(t, flows...))
	}
	return drafts
}

// request is a body with the name of its schema.
type request struct {
	schemaName string
	body       any
}

// parseEC2Call returns the request that the AWS CLI builds from the arguments of "aws".
func parseEC2Call(directory string, args []string) request {
	toPascalCase := func(name string) (converted string) {
		for word := range strings.SplitSeq(strings.TrimPrefix(name, "--"), "-") {
			converted += strings.ToUpper(word[:1]) + word[1:]
		}
		return converted
	}
	body := make(map[string]any)
	if index := slices.Index(args, "--cli-input-json"); index >= 0 {
		body = decodeJSON[map[string]any]([]byte(args[index+1]))
	}
	args = append(slices.Clone(args), "")
	for i := 2; i < len(args)-1; i += 2 {
		name := toPascalCase(args[i])
		value := args[i+1]
		switch {
		case name == "CliInputJson" || name == "Output" || name == "Query":
		case name == "Ingress" || name == "Egress":
			body["Egress"] = name == "Egress"
			i--
		case name == "RuleNumber":
			body[name] = must(strconv.ParseFloat(value, 64))
		case name == "Filters":
			filterName, filterValue, _ := strings.Cut(strings.TrimPrefix(value, "Name="), ",Values=")
			body[name] = []any{map[string]any{"Name": filterName, "Values": []any{filterValue}}}
		case strings.HasPrefix(value, "file://"):
			body[name] = decodeJSON[any](must(os.ReadFile(filepath.Join(directory, path.Base(value)))))
		case strings.HasPrefix(value, "["):
			body[name] = decodeJSON[any]([]byte(value))
		case strings.HasSuffix(name, "s"):
			body[name] = []any{value}
		default:
			body[name] = value
		}
	}
	return request{toPascalCase(args[1]) + "Request", body}
}

// listRequests runs draft and its undo, and returns what they send.
func listRequests(t *testing.T, draft *contain.Draft) (requests []request) {
	directory := t.TempDir()
	calls, err := runWithStubs(t, directory, "set -e\n"+draft.Apply+draft.Undo, scriptVariables...)
	if err != nil {
		t.Fatalf("%v in\n%s", err, draft.Apply+draft.Undo)
	}
	for _, args := range calls {
		switch {
		case args[0] == "ec2":
			requests = append(requests, parseEC2Call(directory, args))
		case slices.Contains(args, "--body"):
			requests = append(requests, request{"SecurityRule", decodeJSON[any]([]byte(args[len(args)-1]))})
		case args[0] == "apply":
			requests = append(requests, request{"io.k8s.api.networking.v1.NetworkPolicy", decodeJSON[any]([]byte(args[len(args)-1]))})
		}
	}
	if draft.Platform == "gcp" { // gcloud takes flags in place of the body
		for _, resource := range draft.Resources {
			requests = append(requests, request{"Firewall", decodeJSON[any](must(json.Marshal(resource)))})
		}
	}
	return requests
}

func TestDraftsMatchPublishedSchemas(t *testing.T) {
	for platform, loadReference := range map[string]func(*testing.T) reference{
		"aws-nacl": loadEC2Reference, "aws-sg": loadEC2Reference, "gcp": loadGoogleReference,
		"azure": loadAzureReference, "kubernetes": loadKubernetesReference,
	} {
		t.Run(platform, func(t *testing.T) {
			schemas := loadReference(t)
			for _, drafts := range buildVariedDrafts(t) {
				requests := listRequests(t, drafts[platform])
				if len(requests) == 0 {
					t.Fatal("the draft sent no request")
				}
				for _, actual := range requests {
					if err := schemas.validate(schemas[actual.schemaName], actual.body); err != nil {
						t.Errorf("%s %v: %v", actual.schemaName, actual.body, err)
					}
					if schemas.validate(schemas[actual.schemaName], map[string]any{"misspelled": "x"}) == nil {
						t.Errorf("schema %s accepts an undeclared field", actual.schemaName)
					}
				}
			}
		})
	}
}

func TestScriptsChangeNothingAfterConflictOrWithoutVariables(t *testing.T) {
	drafts := buildDrafts(t, newFlow("203.0.113.9", "10.0.0.1", 22, 1))
	// The ACL has rule 7, the group has no matching rule, and the namespace has a policy.
	for platform, existing := range map[string]string{"aws-nacl": "7", "aws-sg": "[]", "kubernetes": "networkpolicy/other"} {
		directory := t.TempDir()
		calls, err := runWithStubs(t, directory, drafts[platform].Apply, append([]string{"EXISTING=" + existing}, scriptVariables...)...)
		if err == nil || slices.ContainsFunc(calls, func(args []string) bool { return !strings.HasPrefix(args[1], "describe-") }) {
			t.Errorf("%s: calls %q and error %v, expected no change and a failure", platform, calls, err)
		}
		if files := must(filepath.Glob(filepath.Join(directory, "*.json"))); len(files) > 0 {
			t.Errorf("%s: the undo would restore %s", platform, files)
		}
	}
	for _, drafts := range []map[string]*contain.Draft{drafts, buildDrafts(t, newFlow("10.0.0.1", "203.0.113.9", 22, 1))} {
		delete(drafts, "nftables")
		for platform, draft := range drafts {
			if calls, err := runWithStubs(t, t.TempDir(), draft.Apply); err == nil || len(calls) > 0 {
				t.Errorf("%s without variables: calls %q and error %v, expected none and a failure", platform, calls, err)
			}
		}
	}
}
