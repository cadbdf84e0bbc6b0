// Package sample finds the public data sets that some tests read. They are not part of the
// repository; FLOWSIEVE_SAMPLES names their directory.
package sample

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the location of a public sample, and skips the test when there
// are none. A relative FLOWSIEVE_SAMPLES starts at the module's root.
func Path(tb testing.TB, name string) string {
	tb.Helper()
	directory := os.Getenv("FLOWSIEVE_SAMPLES")
	if directory == "" {
		tb.Skip("FLOWSIEVE_SAMPLES is not set")
	}
	if !filepath.IsAbs(directory) {
		directory = filepath.Join(findModuleRoot(tb), directory)
	}
	path := filepath.Join(directory, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		tb.Fatal(err)
	}
	return path
}

func findModuleRoot(tb testing.TB) string {
	tb.Helper()
	directory, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	for ; directory != filepath.Dir(directory); directory = filepath.Dir(directory) {
		if _, err := os.Stat(filepath.Join(directory, "go.mod")); err == nil {
			return directory
		}
	}
	tb.Fatal("no go.mod above the working directory")
	return ""
}
