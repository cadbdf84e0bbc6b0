package scorecard

import (
	"archive/zip"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// labeledDataset holds the lines of a data set, with the labels stored separately.
type labeledDataset struct {
	lines []string
	// labels holds each line's label in lower case, or "" for a line that is not a flow.
	labels []string
}

const (
	benignLabel    = "benign"
	maliciousLabel = "malicious"
)

// labelColumns are removed from the input. The first two are read as the label.
var labelColumns = []string{"label", "stage", "detailed-label", "detailedlabel", "activity", "attempted category"}

// iotLabelSeparator precedes the labels in IoT-23, instead of a tab.
const iotLabelSeparator = "   "

// readDataset loads a data set without its label columns and excludedColumns. It parses the
// lines itself, to stay independent of the readers being measured.
func (r Runner) readDataset(name string, excludedColumns ...string) (*labeledDataset, error) {
	text, err := readCompressedFile(filepath.Join(r.DataDirectory, name))
	if err != nil {
		return nil, err
	}
	separator := ","
	if strings.HasPrefix(text, "#") {
		separator = "\t"
		text = strings.ReplaceAll(text, iotLabelSeparator, "\t")
	} else if strings.HasPrefix(text, "ts|") {
		separator = "|"
	}
	sample := new(labeledDataset)
	label := -1
	var header []string
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		directive := ""
		class := ""
		if strings.HasPrefix(line, "#fields") || strings.HasPrefix(line, "#types") {
			directive, line, _ = strings.Cut(line, separator)
			directive += separator
		}
		if cells := strings.Split(line, separator); !strings.HasPrefix(line, "#") && line != "" {
			if header == nil {
				header = strings.Split(strings.ToLower(line), separator)
				label = max(slices.Index(header, labelColumns[0]), slices.Index(header, labelColumns[1]))
			} else if directive == "" {
				class, _, _ = strings.Cut(strings.ToLower(cells[label]), iotLabelSeparator)
			}
			var keptCells []string
			for i, cell := range cells {
				if !slices.Contains(labelColumns, header[i]) && !slices.Contains(excludedColumns, header[i]) {
					keptCells = append(keptCells, cell)
				}
			}
			line = strings.Join(keptCells, separator)
		}
		sample.lines = append(sample.lines, directive+line)
		sample.labels = append(sample.labels, class)
	}
	return sample, nil
}

// readCompressedFile returns the content of a gzip file, or of the first file in a zip archive.
func readCompressedFile(path string) (string, error) {
	compressedBytes, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	source := strings.NewReader(string(compressedBytes))
	var content io.Reader
	if filepath.Ext(path) != ".zip" {
		content, err = gzip.NewReader(source)
	} else if archive, zipErr := zip.NewReader(source, source.Size()); zipErr != nil {
		err = zipErr
	} else {
		content, err = archive.File[0].Open()
	}
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(content)
	return string(text), err
}

func (d *labeledDataset) writeFile(path string) error {
	return os.WriteFile(path, []byte(strings.Join(d.lines, "\n")+"\n"), 0o600)
}

// selectLines returns the header and the lines at the given indexes.
func (d *labeledDataset) selectLines(lines []int) *labeledDataset {
	subset := &labeledDataset{lines: []string{d.lines[0]}, labels: []string{""}}
	for _, line := range lines {
		subset.lines = append(subset.lines, d.lines[line])
		subset.labels = append(subset.labels, d.labels[line])
	}
	return subset
}

// countLabels returns the number of flows by label.
func (d *labeledDataset) countLabels() map[string]int {
	counts := make(map[string]int)
	for _, label := range d.labels {
		counts[label]++
	}
	delete(counts, "")
	return counts
}
