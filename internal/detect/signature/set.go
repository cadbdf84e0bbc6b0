// Package signature finds the flows that match threat lists and the user's rules, and turns them into findings.
//
// A [Matcher] sees every flow, before any sampling, and fills a [digest.MatchSet]. [Evaluate]
// needs only that set, so a sensor can match and its coordinator evaluate. The findings are
// independent of the detectors': one flow can belong to an incident of each.
package signature

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/detect/rule"
	"github.com/flowsieve/flowsieve/internal/enrich/indicator"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// File is the text of an indicator list or of a rule file.
type File struct {
	// Kind is [finding.Indicator] or [finding.Rule].
	Kind finding.Kind `cbor:"kind" json:"kind"`
	Name string       `cbor:"name" json:"name"`
	Text []byte       `cbor:"text" json:"text"`
	// Path is empty unless the text was read from disk.
	Path string `cbor:"-" json:"-"`
}

// ReadFiles reads indicator lists and rule files. Each is named by its base name or, if that is taken, its path.
func ReadFiles(indicatorPaths, rulePaths []string) ([]File, error) {
	var files []File
	for i, path := range slices.Concat(indicatorPaths, rulePaths) {
		file := File{Kind: finding.Indicator, Name: filepath.Base(path), Path: path}
		maxSize := int64(indicator.MaxFileSize)
		if i >= len(indicatorPaths) {
			file.Kind = finding.Rule
			maxSize = rule.MaxFileSize
		}
		if slices.ContainsFunc(files, func(earlier File) bool { return earlier.Kind == file.Kind && earlier.Path == path }) {
			continue
		}
		if slices.ContainsFunc(files, file.HasSameName) {
			file.Name = path
		}
		var err error
		file.Text, err = configfile.ReadFile(path, maxSize)
		if err != nil {
			return nil, fmt.Errorf("%ss: %w", file.Kind, err)
		}
		files = append(files, file)
	}
	return files, nil
}

// HasSameName reports whether other has the kind and the name of f.
func (f File) HasSameName(other File) bool { return f.Kind == other.Kind && f.Name == other.Name }

// Set is the compiled form of some files. It is immutable. A nil Set matches nothing.
type Set struct {
	Files []File
	// Indicators is nil if there is no list.
	Indicators *indicator.Set
	Rules      []*rule.Rule
	// Warnings describe the files that are empty, and the entries that are not used.
	Warnings []string
}

// Compile parses files, without the indicators that have expired by now. No files give nil.
func Compile(files []File, now time.Time) (*Set, error) {
	if len(files) == 0 {
		return nil, nil
	}
	set := &Set{Files: files}
	for _, file := range files {
		add := set.addRules
		if file.Kind == finding.Indicator {
			add = set.addList
		}
		if err := add(file, now); err != nil {
			return nil, fmt.Errorf("%ss %s: %w", file.Kind, cmp.Or(file.Path, file.Name), err)
		}
	}
	return set, nil
}

// Lists returns the lists of s, which may be nil.
func (s *Set) Lists() []*indicator.List {
	if s == nil || s.Indicators == nil {
		return nil
	}
	return s.Indicators.Lists
}

func (s *Set) addList(file File, now time.Time) error {
	s.Indicators = cmp.Or(s.Indicators, new(indicator.Set))
	if err := s.Indicators.Add(file.Name, file.Text, now); err != nil {
		return err
	}
	list := s.Indicators.Lists[len(s.Indicators.Lists)-1]
	if list.AddressCount+list.RangeCount+list.DomainCount == 0 {
		s.Warnings = append(s.Warnings, file.Name+": the list contains no address, range or domain")
	}
	for _, reason := range slices.Sorted(maps.Keys(list.Skipped)) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%s: skipped %d (%s)", file.Name, list.Skipped[reason], reason))
	}
	return nil
}

func (s *Set) addRules(file File, now time.Time) error {
	rules, err := rule.Parse(file.Text, now)
	if err != nil {
		return err
	}
	if len(rules) == 0 {
		s.Warnings = append(s.Warnings, file.Name+": the file contains no rules")
	}
	for _, addedRule := range rules {
		addedRule.File = file.Name
		// A sensor may have a local copy of one of its coordinator's rules.
		if !slices.ContainsFunc(s.Rules, func(earlier *rule.Rule) bool { return earlier.ID == addedRule.ID }) {
			s.Rules = append(s.Rules, addedRule)
		}
	}
	if len(s.Rules) > rule.MaxRules {
		return fmt.Errorf("the files have more than %d rules", rule.MaxRules)
	}
	return nil
}
