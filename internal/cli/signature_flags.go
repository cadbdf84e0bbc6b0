package cli

import (
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/base/reload"
	"github.com/flowsieve/flowsieve/internal/detect/signature"
)

// signatureFlags holds the flags that name threat lists and rule files.
type signatureFlags struct{ indicatorPaths, rulePaths []string }

func (f *signatureFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.indicatorPaths, "indicators", nil,
		"`file` of malicious addresses, ranges and domains: text, CSV, STIX or MISP (repeatable)")
	flags.StringArrayVar(&f.rulePaths, "rules", nil, "YAML `file` of detection rules (repeatable)")
}

// listFiles returns the files that the flags name.
func (f *signatureFlags) listFiles() []string { return slices.Concat(f.indicatorPaths, f.rulePaths) }

// loadInto replaces the local files of library, and prints its warnings.
func (f *signatureFlags) loadInto(term *terminal, library *signature.Library) error {
	files, err := signature.ReadFiles(f.indicatorPaths, f.rulePaths)
	if err != nil {
		return err
	}
	if err := library.SetLocal(files, time.Now().UTC()); err != nil || len(files) == 0 {
		return err
	}
	for _, warning := range library.Current().Warnings {
		term.printMessage("%s", warning)
	}
	return nil
}

// loadSet returns nil if the flags name no file.
func (f *signatureFlags) loadSet(term *terminal) (*signature.Set, error) {
	var library signature.Library
	err := f.loadInto(term, &library)
	return library.Current(), err
}

// loadLibrary returns a library of the files, and the watcher that reloads them.
func (f *signatureFlags) loadLibrary(term *terminal) (*signature.Library, *reload.Watcher, error) {
	library := new(signature.Library)
	watcher := reload.NewWatcher(f.listFiles(), func() error { return f.loadInto(term, library) })
	return library, watcher, f.loadInto(term, library)
}
