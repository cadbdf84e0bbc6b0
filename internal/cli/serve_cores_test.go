package cli_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func TestServeOnceGivesTheSameResultsOnAnyNumberOfCores(t *testing.T) {
	t.Parallel()
	inputDirectory := t.TempDir()
	for i, format := range []string{"aws", "zeek"} {
		writeLogChunk(t, inputDirectory, i, mustRunCommand(t, "simulate", "--seed", fmt.Sprint(1+i), "--format", format,
			"--hosts", "40", "--duration", "10h", "--attacks", "all"))
	}
	type result struct {
		Incidents []incident.Incident
		Digests   [][]byte
	}
	runOnCores := func(coreCount int) (outcome result) {
		dataDirectory := t.TempDir()
		command := exec.CommandContext(t.Context(), findBinary(), "serve", "--once", "--watch", inputDirectory, "--data", dataDirectory, "--listen", "127.0.0.1:0")
		command.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", coreCount))
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		database, err := store.Open(t.Context(), dataDirectory)
		if err != nil {
			t.Fatal(err)
		}
		defer database.Close()
		page, err := database.QueryIncidents(t.Context(), store.Query{Limit: 1000})
		if err != nil {
			t.Fatal(err)
		}
		outcome.Incidents = toScanIncidents(page.Incidents)
		hours, err := database.ListHours(t.Context())
		for i := 0; i < len(hours) && err == nil; i++ {
			var blobs []store.Blob
			blobs, err = database.ListDigests(t.Context(), hours[i].Window)
			for _, blob := range blobs {
				outcome.Digests = append(outcome.Digests, blob.Data)
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		return outcome
	}
	expected := runOnCores(1)
	if len(expected.Incidents) < 5 || len(expected.Digests) < 10 {
		t.Fatalf("%d incidents and %d digests, expected at least 5 and 10", len(expected.Incidents), len(expected.Digests))
	}
	for _, coreCount := range []int{2, 8} {
		actual := runOnCores(coreCount)
		if !reflect.DeepEqual(actual.Incidents, expected.Incidents) {
			t.Errorf("the incidents on %d cores differ from those on 1:\n%+v\n%+v", coreCount, actual.Incidents, expected.Incidents)
		}
		if !slices.EqualFunc(actual.Digests, expected.Digests, bytes.Equal) {
			t.Errorf("the digests on %d cores differ from those on 1", coreCount)
		}
	}
}
