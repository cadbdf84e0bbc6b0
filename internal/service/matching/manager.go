// Package matching manages the threat lists and rule files of serve. It stores those that users
// save through the API, previews them, and matches changed lists against the flow history.
package matching

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/enrich/indicator"
	"github.com/flowsieve/flowsieve/internal/enrich/inventory"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/incidents"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// The state keys of the saved files, and of the hashes of the lists that the history was searched for.
const (
	filesKey    = "signature-files"
	searchedKey = "searched-lists"
)

// maxSavedBytes bounds the total size of the saved files.
const maxSavedBytes = 32 << 20

var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pN ._-]{0,99}$`)

// Options configure a Manager. Only Inventory may be nil.
type Options struct {
	Reader store.Reader
	// Update runs a store transaction whose changes are visible to users.
	Update     func(context.Context, func(*store.Tx) error) error
	Library    *signature.Library
	Incidents  *incidents.Manager
	Inventory  *inventory.Inventory
	VisitFlows func(context.Context, history.Query, *flow.Names, func(*flow.Batch) error) (missingSensors []string, err error)
	GetHome    func() flow.HomeNetworks
	// GetLatestEventTime returns the latest event time that has been analyzed.
	GetLatestEventTime func() time.Time
	Log                *slog.Logger
	Now                func() time.Time
}

// Manager is safe for concurrent use, except that only one goroutine may call Run and SearchOnce.
type Manager struct {
	options Options

	mu    sync.Mutex
	saved []signature.File

	// searchedHashes has the hash of each list whose search is complete, by name, and searched
	// has their entries unless the process has restarted since.
	searchedHashes map[string]uint64
	searched       *indicator.Set
	problem        atomic.Pointer[string]
}

// New adds the saved files to options.Library. It starts nothing.
func New(ctx context.Context, options Options) (*Manager, error) {
	m := &Manager{options: options}
	if err := options.Reader.LoadJSON(ctx, filesKey, &m.saved); err != nil {
		return nil, err
	}
	if err := options.Reader.LoadJSON(ctx, searchedKey, &m.searchedHashes); err != nil {
		return nil, err
	}
	return m, options.Library.SetShared(m.saved, options.Now().UTC())
}

// File describes a threat list or a rule file that is in use.
type File struct {
	Name string `json:"name"`
	// IsEditable is set for a saved file, and unset for one that a flag names.
	IsEditable bool `json:"editable"`
	// Entries is set for a list, and Rules for a rule file.
	Entries *EntryCounts `json:"entries,omitempty"`
	Rules   []Rule       `json:"rules,omitempty"`
	Text    []byte       `json:"-"`
}

// EntryCounts counts the entries of a list.
type EntryCounts struct {
	Addresses int            `json:"addresses"`
	Ranges    int            `json:"ranges"`
	Domains   int            `json:"domains"`
	Skipped   map[string]int `json:"skipped,omitempty"`
}

// Rule describes a rule.
type Rule struct {
	Name        string           `json:"name"`
	Description string           `json:"description,omitempty"`
	Where       string           `json:"where"`
	Severity    finding.Severity `json:"severity"`
	Technique   string           `json:"technique,omitempty"`
	GroupBy     []string         `json:"group_by,omitempty"`
	Threshold   string           `json:"threshold,omitempty"`
	IsFirstSeen bool             `json:"first_seen,omitempty"`
}

// ListSignatureFiles returns the files of a kind: those of flags, then the saved ones.
func (m *Manager) ListSignatureFiles(kind finding.Kind) []File {
	return describeFiles(m.options.Library.Current(), kind)
}

func describeFiles(set *signature.Set, kind finding.Kind) (files []File) {
	if set == nil {
		return nil
	}
	for _, source := range set.Files {
		if source.Kind != kind {
			continue
		}
		file := File{Name: source.Name, IsEditable: source.Path == "", Text: source.Text}
		if kind == finding.Indicator {
			list := set.Lists()[len(files)]
			file.Entries = &EntryCounts{list.AddressCount, list.RangeCount, list.DomainCount, list.Skipped}
		}
		for _, r := range set.Rules {
			if kind != finding.Rule || r.File != source.Name {
				continue
			}
			describedRule := Rule{
				Name: r.Name, Description: r.Description, Where: r.Where, Severity: r.Severity,
				Technique: r.Technique, GroupBy: r.GroupBy, IsFirstSeen: r.LearningPeriod > 0,
			}
			if r.Threshold.Window > 0 {
				describedRule.Threshold = signature.FormatThreshold(r.Threshold)
			}
			file.Rules = append(file.Rules, describedRule)
		}
		files = append(files, file)
	}
	return files
}

// SaveSignatureFile stores and activates file, in place of any saved file of its kind and name.
func (m *Manager) SaveSignatureFile(ctx context.Context, file signature.File) error {
	if !namePattern.MatchString(file.Name) {
		return fmt.Errorf("%w: the name must have up to 100 letters, digits, spaces, dots, dashes and underscores", store.ErrInvalid)
	}
	if slices.ContainsFunc(m.ListSignatureFiles(file.Kind), func(knownFile File) bool { return knownFile.Name == file.Name && !knownFile.IsEditable }) {
		return fmt.Errorf("%w: %s is a file on the server: edit it there, or choose another name", store.ErrInvalid, file.Name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	files := append(slices.DeleteFunc(slices.Clone(m.saved), file.HasSameName), file)
	totalBytes := 0
	for _, savedFile := range files {
		totalBytes += len(savedFile.Text)
	}
	if totalBytes > maxSavedBytes {
		return fmt.Errorf("%w: the saved files would exceed %d MiB: give large lists with --indicators", store.ErrInvalid, maxSavedBytes>>20)
	}
	return m.replaceSaved(ctx, files, string(file.Kind)+"s.save", file.Name)
}

// RemoveSignatureFile deletes a saved file. Its incidents remain.
func (m *Manager) RemoveSignatureFile(ctx context.Context, kind finding.Kind, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	files := slices.DeleteFunc(slices.Clone(m.saved), signature.File{Kind: kind, Name: name}.HasSameName)
	if len(files) == len(m.saved) {
		return store.ErrNotFound
	}
	return m.replaceSaved(ctx, files, string(kind)+"s.remove", name)
}

// replaceSaved requires m.mu. action and target are for the audit log.
func (m *Manager) replaceSaved(ctx context.Context, files []signature.File, action, target string) error {
	now := m.options.Now().UTC()
	if err := m.options.Library.SetShared(files, now); err != nil {
		return fmt.Errorf("%w: %w", store.ErrInvalid, err)
	}
	err := m.options.Update(ctx, func(tx *store.Tx) error {
		tx.Audit(action, target, nil)
		return tx.SaveJSON(filesKey, files)
	})
	if err != nil {
		_ = m.options.Library.SetShared(m.saved, now) // these files have compiled before
		return err
	}
	m.saved = files
	return nil
}
