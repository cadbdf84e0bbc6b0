// Package result holds the results of a study as plain data, and writes them as text, JSON or
// one HTML page. It is independent of any paper.
package result

import (
	"encoding/json"
	"io"
	"slices"
)

// Result is the output of one study.
type Result struct {
	Study string `json:"study"`
	Paper string `json:"paper"`
	// Caveat describes any difference between the input and the paper's data.
	Caveat   string   `json:"caveat,omitempty"`
	Headline Headline `json:"headline"`
	RunMetadata
	// Assumptions lists the choices made where the paper is unspecific.
	Assumptions []string   `json:"assumptions"`
	Sections    []*Section `json:"sections"`
	Fits        []Fit      `json:"fits"`
}

// Headline is the paper's main metric, with its published and measured values.
type Headline struct {
	Title string        `json:"title"`
	Cells []LabeledCell `json:"figures"`
}

// LabeledCell is a cell with a label.
type LabeledCell struct {
	Label string `json:"label"`
	*Cell
}

// RunMetadata holds everything needed to reproduce a result exactly.
type RunMetadata struct {
	Version string `json:"version"`
	// Kernel is the instruction set used. Results are bit-identical on the same one.
	Kernel string `json:"kernel"`
	// Command is the command line, without the flags that only select outputs.
	Command  []string `json:"command"`
	Settings Settings `json:"settings"`
	Inputs   []Input  `json:"inputs"`
}

// Settings holds the user's options. Zero values select the study's defaults.
type Settings struct {
	Seed uint64 `json:"seed"`
	// RepeatCount is the number of consecutive seeds, starting at Seed.
	RepeatCount int `json:"repeats"`
	Epochs      int `json:"epochs"`
	// SearchBudget is the maximum number of networks that a search trains.
	SearchBudget int `json:"budget"`
	MaxRows      int `json:"max_rows"`
}

// Input identifies a file by the hash of its stored bytes.
type Input struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// Fit identifies a trained model by the hash of its parameters.
type Fit struct {
	Experiment string `json:"experiment"`
	Protocol   string `json:"protocol"`
	Seed       uint64 `json:"seed"`
	Model      string `json:"model"`
	// Columns are the selected features. It is empty if the model uses all of them.
	Columns []string `json:"columns,omitempty"`
	SHA256  string   `json:"sha256"`
}

// Section is a titled part of a result.
type Section struct {
	Title   string   `json:"title"`
	Note    string   `json:"note,omitempty"`
	Tables  []*Table `json:"tables,omitempty"`
	Plots   []Plot   `json:"plots,omitempty"`
	Grids   []Grid   `json:"grids,omitempty"`
	Remarks []string `json:"remarks,omitempty"`
}

// AddSection appends a section and returns it.
func (r *Result) AddSection(title, note string) *Section {
	r.Sections = append(r.Sections, &Section{Title: title, Note: note})
	return r.Sections[len(r.Sections)-1]
}

// EnsureTable returns the section's table with title, creating it if necessary.
func (s *Section) EnsureTable(title string, keys, columns []string) *Table {
	if i := slices.IndexFunc(s.Tables, func(table *Table) bool { return table.Title == title }); i >= 0 {
		return s.Tables[i]
	}
	s.Tables = append(s.Tables, &Table{Title: title, Keys: keys, Columns: columns})
	return s.Tables[len(s.Tables)-1]
}

// Plot is a line chart.
type Plot struct {
	Title  string `json:"title"`
	XLabel string `json:"x"`
	YLabel string `json:"y"`
	// HasUnitAxes is set if both axes range from 0 to 1.
	HasUnitAxes bool   `json:"shares,omitempty"`
	Lines       []Line `json:"lines"`
}

// Line is a series of (x, y) points.
type Line struct {
	Name   string      `json:"name"`
	Points [][2]Number `json:"points"`
}

// AddPoint appends a point.
func (l *Line) AddPoint(x, y float64) { l.Points = append(l.Points, [2]Number{Number(x), Number(y)}) }

// Grid is a matrix of values, shown as a heat map.
type Grid struct {
	Title       string     `json:"title"`
	RowTitle    string     `json:"row_title,omitempty"`
	ColumnTitle string     `json:"column_title,omitempty"`
	Rows        []string   `json:"rows"`
	Columns     []string   `json:"columns"`
	Unit        Unit       `json:"unit"`
	Values      [][]Number `json:"values"`
}

// WriteJSON writes the result as one object.
func (r *Result) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }
