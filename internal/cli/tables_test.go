package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The published CIC tables have repeated headers, NaN and Infinity values, and labels in invalid
// UTF-8.
func TestCICTableWithoutAddressesAndWithKnownDefects(t *testing.T) {
	const rowCount, header = 1500,
		"Dst Port,Protocol,Timestamp,Flow Duration,Tot Fwd Pkts,Tot Bwd Pkts,Flow Byts/s,Flow Pkts/s,Label\n"
	var text strings.Builder
	for i := range rowCount {
		if i%1000 == 0 {
			text.WriteString(header)
		}
		fmt.Fprintf(&text, "443,6,14/02/2018 08:31:01,%d,%d,%d,%d.5,%d.25,Benign\n", 1000+i*37%900, 1+i%7, i%5, i*13%400, i%31)
	}
	text.WriteString("80,6,14/02/2018 08:31:02,0,2,0,NaN,Infinity,Web Attack \x96 XSS\n")
	dir := t.TempDir()
	table := filepath.Join(dir, "table.csv")
	model := filepath.Join(dir, "model")
	if err := os.WriteFile(table, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	actual := mustRunCommand(t, "inspect", table)
	if !strings.Contains(actual, "1 repeated header") || !strings.Contains(actual, "1,500 Benign, 1 Web Attack \uFFFD XSS\n") {
		t.Errorf("unexpected inspect output:\n%s", actual)
	}
	if actual := strings.Join(strings.Fields(mustRunCommand(t, "scan", table)), " "); !strings.Contains(actual, "no addresses") {
		t.Errorf("scan does not warn about the missing addresses:\n%s", actual)
	}
	mustRunCommand(t, "train", table, "--method", "autoencoder", "--epochs", "1", "-o", model)
	scores := mustRunCommand(t, "score", table, "--model", model)
	if strings.Count(scores, "\n") != 1+rowCount+1 || strings.Contains(scores, ",,,") || strings.Contains(scores, "NaN") {
		t.Errorf("expected a score for every row; the output ends with:\n%s", scores[len(scores)-200:])
	}
}
