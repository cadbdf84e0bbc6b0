package flowsieve_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve"
	"github.com/flowsieve/flowsieve/internal/input/bucket/buckettest"
)

func TestScanAppliesZoneAndDateOrderToBucket(t *testing.T) {
	server := buckettest.New(t, "s3")
	server.Put("logs/flows.csv", []byte("time,src,dst,dport\n01/02/2026 10:00,10.0.0.1,10.0.0.2,22\n"))
	input := flowsieve.Input{Paths: []string{server.URL("logs/")}, Zone: time.FixedZone("", 3600), DateOrder: flowsieve.DayFirst}
	result, err := flowsieve.Scan(t.Context(), input, flowsieve.ScanOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if expected := time.Date(2026, 2, 1, 9, 0, 0, 0, time.UTC); !result.First.Equal(expected) {
		t.Errorf("first flow time = %v, expected %v", result.First, expected)
	}
}

func TestScanRejectsEmptyInput(t *testing.T) {
	if result, err := flowsieve.Scan(t.Context(), flowsieve.Input{}, flowsieve.ScanOptions{}); err == nil {
		t.Errorf("Scan returned %+v, expected an error", result)
	}
}

func TestScanMatchesIndicatorsAndRules(t *testing.T) {
	writeFile := func(name, content string) []string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{path}
	}
	input := flowsieve.Input{Reader: strings.NewReader("time,src,dst,dport\n" +
		"2026-01-05 10:00,10.0.0.1,203.0.113.7,443\n2026-01-05 10:01,10.0.0.1,10.0.0.2,23\n")}
	result, err := flowsieve.Scan(t.Context(), input, flowsieve.ScanOptions{
		Indicators: writeFile("list.txt", "203.0.113.7\n"),
		Rules:      writeFile("rules.yaml", "- {name: telnet, where: dport == 23, severity: medium}\n"),
	})
	if err != nil {
		t.Fatal(err)
	}
	var kinds []flowsieve.Kind
	for _, incident := range result.Incidents {
		kinds = append(kinds, incident.Kind)
	}
	slices.Sort(kinds)
	if expected := []flowsieve.Kind{"indicator", "rule"}; !slices.Equal(kinds, expected) {
		t.Errorf("incident kinds = %v, expected %v", kinds, expected)
	}
}
