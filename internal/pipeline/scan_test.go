package pipeline_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/pipeline"
)

// connLog is a Zeek log of twelve hours in which twenty hosts use one server.
type connLog struct{ strings.Builder }

const baselineFlowCount, logStart = 6000, 1767571200

func newConnLog(seed uint64) *connLog {
	log := new(connLog)
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range baselineFlowCount {
		log.add(i*12*3600/baselineFlowCount, 10+i%20, 443, "SF", 600+random.IntN(900), 2000+random.IntN(50_000))
	}
	return log
}

func (l *connLog) add(second, client, port int, state string, sent, received int) {
	packets := func(bytes int) int { return min(bytes/44, 5+bytes/1400) }
	fmt.Fprintf(l, `{"ts":%d,"uid":"C","id.orig_h":"10.0.0.%d","id.orig_p":%d,"id.resp_h":"10.0.1.1","id.resp_p":%d,"proto":"tcp","duration":1,`+
		`"conn_state":%q,"orig_pkts":%d,"orig_ip_bytes":%d,"resp_pkts":%d,"resp_ip_bytes":%d}`+"\n",
		logStart+second, client, 32768+l.Len()%28000, port, state, packets(sent), sent, packets(received), received)
}

func (l *connLog) writeInput(t *testing.T) pipeline.Input {
	t.Helper()
	path := filepath.Join(t.TempDir(), "conn.log")
	if err := os.WriteFile(path, []byte(l.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return pipeline.Input{Paths: []string{path}}
}

func (l *connLog) scan(t *testing.T, options pipeline.ScanOptions) *incident.Result {
	t.Helper()
	result, err := pipeline.Scan(t.Context(), l.writeInput(t), options)
	if err != nil || len(result.Incidents) == 0 {
		t.Fatal(result, err)
	}
	return result
}

// addBulkTransfer adds traffic that no detector matches: one host downloads large responses from
// a new port, in four bursts.
func (l *connLog) addBulkTransfer(hour int) *connLog {
	for i := range 400 {
		l.add(hour*3600+i%10+i/100*600, 99, 9200, "SF", 9000, 300_000+i)
	}
	return l
}

func TestBurstIsDetectedInAnyWindow(t *testing.T) {
	for _, hour := range []int{0, 6, 11} {
		first := newConnLog(1).addBulkTransfer(hour).scan(t, pipeline.ScanOptions{}).Incidents[0]
		if first.Kind != finding.Anomaly || first.Flows != 400 || first.Sources[0] != "10.0.0.99" {
			t.Errorf("hour %d: %+v", hour, first)
		}
	}
}

func TestTrustedBaselineRaisesBurstSeverity(t *testing.T) {
	result := newConnLog(1).addBulkTransfer(3).scan(t, pipeline.ScanOptions{Baseline: newConnLog(2).writeInput(t), Map: true})
	first := result.Incidents[0]
	mapped := 0
	for _, point := range result.Map {
		if point.Incident == first.ID {
			mapped++
		}
	}
	if first.Severity != finding.Medium || first.Flows != 400 || mapped != 400 {
		t.Errorf("%d points on the map for %+v", mapped, first)
	}
}

func TestMatchedFlowsAreExcludedFromTrainingAndFlaggedCount(t *testing.T) {
	const probes = 12_000 // two thirds of the log, from start to end
	log := newConnLog(1)
	for i := range probes {
		log.add(i*12*3600/probes, 99, 1000+i, "S0", 44, 0)
	}
	result := log.scan(t, pipeline.ScanOptions{})
	if first := result.Incidents[0]; first.Kind != finding.PortScan || first.Flows != probes || result.Claimed != probes || result.Flagged > baselineFlowCount*3/1000 {
		t.Errorf("%d claimed and %d flagged, led by %+v", result.Claimed, result.Flagged, first)
	}
}

func TestUnreadableFileReturnsErrorAndWarning(t *testing.T) {
	in := newConnLog(1).writeInput(t)
	in.Paths = append(in.Paths, filepath.Join(t.TempDir(), "missing"))
	result, err := pipeline.Scan(t.Context(), in, pipeline.ScanOptions{})
	if _, isPartial := errors.AsType[*pipeline.ReadError](err); !isPartial || result.Flows != baselineFlowCount || !strings.Contains(result.Limits[0], "1 file could not be read") {
		t.Errorf("%v, with %+v", err, result)
	}
}

func TestMisdatedFlowsChangeNoOtherResult(t *testing.T) {
	const hour, year = 3600, 365 * 24 * 3600
	expected := newConnLog(1).addBulkTransfer(6).scan(t, pipeline.ScanOptions{})
	log := newConnLog(1).addBulkTransfer(6)
	for _, second := range []int{-26 * year, -5 * hour, 20 * hour} {
		log.add(second, 99, 9200, "SF", 9000, 3_000_000)
	}
	for port := range 200 {
		log.add(year/4+port, 66, 1+port, "S0", 44, 0)
	}
	actual := log.scan(t, pipeline.ScanOptions{})

	others := slices.DeleteFunc(slices.Clone(actual.Incidents), func(i incident.Incident) bool { return i.Kind == finding.PortScan })
	if len(others) != len(actual.Incidents)-1 {
		t.Errorf("%d port scans, expected the misdated one", len(actual.Incidents)-len(others))
	}
	if !reflect.DeepEqual(others, expected.Incidents) || !reflect.DeepEqual(actual.Traffic, expected.Traffic) {
		t.Errorf("the timeline or the incidents differ:\n%+v\nexpected:\n%+v", others, expected.Incidents)
	}
	if !strings.Contains(actual.Limits[0], "the date of 203 flows") {
		t.Errorf("warnings %q, expected one about 203 misdated flows", actual.Limits)
	}
}

func TestLowFindingDoesNotHideNovelFlows(t *testing.T) {
	log := newConnLog(1)
	for i := range 150 {
		log.add(3*3600+200*i, 15, 8443, "SF", 3000+i%2*25_000, 300)
	}
	first := log.scan(t, pipeline.ScanOptions{Baseline: newConnLog(2).writeInput(t)}).Incidents[0]
	modelPoints := 0.0
	for _, contribution := range first.Contributions {
		if strings.HasPrefix(contribution.Signal, "the model") {
			modelPoints = contribution.Points
		}
	}
	if first.Kind != finding.Beacon || first.Severity != finding.Medium || first.Score-modelPoints >= finding.MediumScore {
		t.Errorf("expected a beacon that only the model makes serious, found %+v", first)
	}
}
