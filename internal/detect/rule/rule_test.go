package rule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/rule"
)

func TestSpellingsGiveSameRule(t *testing.T) {
	var ids []string
	for _, text := range []string{
		"- name: a\n  where: dport == 22\n  severity: high\n  group_by: [src, dst]\n  threshold: {flows: 5, window: 5m}\n",
		"Rules:\r\n  - Name: a\r\n    Where: >\r\n      dport == 22\r\n    Severity: HIGH\r\n    Group-By: SRC, dst\r\n    window: 300s\r\n    threshold: 5\r\n",
		`[{"name": "a", "where": "dport == 22", "severity": "high", "group_by": ["src", "dst"], "threshold": {"count": 5}, "window": "5m"}]`,
	} {
		rules, err := rule.Parse([]byte(text), time.Now())
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		ids = append(ids, rules[0].ID)
		if rules[0].ID != ids[0] || rules[0].Threshold != (rule.Threshold{Window: 5 * time.Minute, Totals: rule.Totals{Flows: 5}}) {
			t.Errorf("%q gives %+v", text, rules[0])
		}
	}
}

func TestErrorsNamePositionAndCause(t *testing.T) {
	for lines, expected := range map[string]string{
		"where: dprt == 22":                       `line 3: where: column 1: unknown field "dprt"; the nearest is dport`,
		"were: dport == 22":                       `line 3: unknown key "were"; the nearest is where`,
		"where: ! (dport == 22)":                  "line 3: where: write a value that starts with !",
		"where: ! in_cidr(dst, '10.0.0.0/8')":     "line 3: where: write a value that starts with !",
		"where:":                                  "line 3: where: expected one value",
		"where: label == 'x'":                     "reads the label column",
		"technique: 1048":                         "line 3: technique:",
		"where: dport > 1\n  group_by: [source]":  "line 4: group_by: unknown field \"source\"; the nearest is src",
		"where: dport > 1\n  first_seen: true":    "no group_by",
		"where: dport > 1\n  window: 5m":          "no threshold",
		"threshold:\n    flows: 1\n    byte: 1GB": `line 5: unknown key "byte"; the nearest is bytes`,
		"name: b": "line 3: name appears twice",
	} {
		_, err := rule.Parse([]byte("- name: a\n  severity: low\n  "+lines), time.Now())
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: error %v, expected %q", lines, err, expected)
		}
	}
}

func TestExamplesAreValid(t *testing.T) {
	if rules, err := rule.Parse([]byte(rule.Examples), time.Now()); err != nil || len(rules) == 0 {
		t.Fatalf("%d rules, error %v", len(rules), err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(rule.Examples)
	f.Fuzz(func(t *testing.T, text string) {
		rules, _ := rule.Parse([]byte(text), time.Now())
		for _, parsedRule := range rules {
			if parsedRule.Name == "" || parsedRule.Filter == nil || parsedRule.Severity == 0 {
				t.Errorf("incomplete rule %+v", parsedRule)
			}
		}
	})
}
