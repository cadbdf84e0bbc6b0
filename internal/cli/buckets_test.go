package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/bucket/buckettest"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

// putFlowLogObject stores an object in the AWS key layout, with one record of byteCount bytes.
func putFlowLogObject(t *testing.T, server *buckettest.Server, timestamp time.Time, byteCount int) {
	t.Helper()
	record := fmt.Sprintf("2 012345678901 eni-1 10.0.0.5 203.0.113.9 %d 443 6 1 %d %d %d ACCEPT OK\n",
		30000+byteCount, byteCount, timestamp.Unix(), timestamp.Unix()+30)
	server.Put("AWSLogs/012345678901/vpcflowlogs/eu-west-1/"+timestamp.Format("2006/01/02/150405")+".log.gz",
		sourcetest.Gzip(t, record))
}

func TestLargeBucketIsFullyReadDespiteRequestFailures(t *testing.T) {
	const objectCount = 2500
	server := buckettest.New(t, "s3")
	for i := range objectCount {
		putFlowLogObject(t, server, time.Unix(1767603600+300*int64(i), 0).UTC(), 1+i)
	}
	server.InjectFaults(20)
	files := runInspect(t, server.URL("AWSLogs"))
	if len(files) != objectCount || len(server.Requests()) < objectCount+objectCount/40 {
		t.Fatalf("read %d files in %d requests, expected every object and some retries", len(files), len(server.Requests()))
	}
	for i, file := range files {
		if file.Records != 1 || file.Bytes != uint64(1+i) {
			t.Fatalf("object %d: unexpected summary %+v", i, file)
		}
	}
}

func TestTimeRangeLimitsBucketListing(t *testing.T) {
	for _, scheme := range []string{"s3", "gs", "azblob"} {
		t.Run(scheme, func(t *testing.T) {
			server := buckettest.New(t, scheme)
			for day := 1; day <= 365; day++ {
				putFlowLogObject(t, server, time.Date(2025, 1, day, 12, 0, 0, 0, time.UTC), day)
			}
			actual := runCommand(t, "flows", server.URL(""), "--since", "2025-12-30", "--until", "2025-12-31")
			if strings.Count(actual.stdout, "\n") != 2 ||
				!strings.Contains(actual.stdout, "\n2025-12-30T12:00:00Z") || len(server.Requests()) > 25 {
				t.Errorf("unexpected result after %d requests: %+v", len(server.Requests()), actual)
			}
			emptyPrefixResult := runCommand(t, "flows", server.URL("no such prefix/"))
			if emptyPrefixResult.status != 1 || strings.Contains(fmt.Sprint(actual, emptyPrefixResult), buckettest.Signature) {
				t.Errorf("empty prefix: result = %+v, expected exit status 1 and no signature", emptyPrefixResult)
			}
		})
	}
}

func TestOutputsOmitURLSignature(t *testing.T) {
	server := buckettest.New(t, "azblob")
	dir := t.TempDir()
	server.Put("flow logs/day.log",
		[]byte(mustRunCommand(t, "simulate", "--hosts", "40", "--duration", "2h", "--attacks", "port-scan", "--labels=false")))
	bucketURL := server.URL("flow logs/")
	joinPath := func(name string) string { return filepath.Join(dir, name) }
	outputs := map[string]string{
		"text": fmt.Sprint(runCommand(t, "scan", bucketURL, "--baseline", bucketURL,
			"--report", joinPath("report"), "--evidence", joinPath("evidence"))),
		"ocsf":    fmt.Sprint(runCommand(t, "scan", bucketURL, "--format", "ocsf")),
		"train":   fmt.Sprint(runCommand(t, "train", bucketURL, "--epochs", "1", "-o", joinPath("model"))),
		"inspect": fmt.Sprint(runCommand(t, "inspect", bucketURL)),
	}
	for _, name := range []string{"report", "evidence", "model"} {
		content, err := os.ReadFile(joinPath(name))
		if err != nil {
			t.Fatal(err, outputs)
		}
		outputs[name] = string(content)
	}
	for name, output := range outputs {
		if strings.Contains(output, buckettest.Signature) {
			t.Errorf("output %s contains the URL signature", name)
		}
	}
	if expected := "flowsieve flows 'azblob://logs/flow logs/?endpoint="; !strings.Contains(outputs["text"], expected) {
		t.Errorf("no incident includes a host search command:\n%s", outputs["text"])
	}
}
