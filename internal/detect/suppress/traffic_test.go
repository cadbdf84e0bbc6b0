package suppress

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

func compileRule(t *testing.T, conditions map[string][]string) *Rules {
	t.Helper()
	rule, err := NewRule("test", time.Time{}, conditions)
	if err != nil {
		t.Fatal(err)
	}
	return &Rules{Active: []Rule{rule}}
}

func TestScopedRuleMatchesOnlyWithinItsScope(t *testing.T) {
	names := new(flow.Names)
	development := names.Assets.Add(flow.Asset{VPC: "vpc-dev", Account: "012345678901"})
	production := names.Assets.Add(flow.Asset{VPC: "vpc-prod", Account: "999999999999"})
	for _, conditions := range []map[string][]string{{"vpc": {"vpc-dev"}}, {"account": {"012345678901"}}} {
		for assets, expected := range map[[2]flow.AssetID]bool{
			{development, development}: true, {development, 0}: true, {0, development}: true,
			{development, production}: false, {production, 0}: false, {0, 0}: false,
		} {
			f := makeFlow("10.0.1.1", "10.0.1.2", 22)
			f.SrcAsset, f.DstAsset = assets[0], assets[1]
			_, actual := compileRule(t, conditions).Match(finding.Sweep, new(DescribeFlow(f, names, nil)))
			if actual != expected {
				t.Errorf("%v on assets %v: matched = %v", conditions, assets, actual)
			}
		}
	}
}

func TestTrafficSetIsBoundedAndOmitsNoFlow(t *testing.T) {
	rules := compileRule(t, map[string][]string{"source": {"10.0.0.0/16"}, "target": {"10.1.0.0/16"}, "port": {"22", "1000-2000"}})
	for name, outlier := range map[string]*flow.Flow{
		"none":   nil,
		"client": makeFlow("10.9.0.1", "10.1.0.1", 1500),
		"server": makeFlow("10.0.0.1", "2001:db8::1", 1500),
		"port":   makeFlow("10.0.0.1", "10.1.0.1", 23),
	} {
		var set TrafficSet
		for i := range 3 * maxExactEntries {
			suffix := fmt.Sprintf("%d.%d", i/256, i%256)
			set.Add(describe(makeFlow("10.0."+suffix, "10.1."+suffix, uint16(1000+i%1000)), "", ""))
			if outlier != nil && i == 2*maxExactEntries {
				set.Add(describe(outlier, "", ""))
			}
		}
		hasMismatch := slices.ContainsFunc(set.Entries, func(entry Traffic) bool {
			_, isMatched := rules.Match(finding.Sweep, &entry)
			return !isMatched
		})
		if hasMismatch != (outlier != nil) || len(set.Entries) != maxExactEntries+2*maxGroupsPerSide+1 {
			t.Errorf("outlier %s: mismatch = %v in %d entries", name, hasMismatch, len(set.Entries))
		}
	}
}
