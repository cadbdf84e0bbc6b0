package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWriteFileFollowsSymlinkAndKeepsPermissions(t *testing.T) {
	directory := t.TempDir()
	target := filepath.Join(directory, "target")
	link := filepath.Join(directory, "link")
	if err := errors.Join(os.WriteFile(target, []byte("old"), 0o600), os.Symlink(target, link)); err != nil {
		t.Skip(err)
	}
	assertContent := func(expected string) {
		t.Helper()
		entries, _ := os.ReadDir(directory)
		actual, _ := os.ReadFile(target)
		if info, _ := os.Stat(target); string(actual) != expected || len(entries) != 2 || info.Mode().Perm() != 0o600 {
			t.Errorf("mode %v, content %q, directory entries %v; expected mode 0600, content %q and 2 entries", info.Mode(),
				actual, entries, expected)
		}
	}

	file, err := Create(link, 0o666)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := file.Write([]byte("half")); err != nil {
		t.Fatal(err)
	}
	file.Discard()
	if file.Commit() == nil {
		t.Error("Commit succeeded after Discard")
	}
	assertContent("old")

	if err := errors.Join(CheckWritable(link), WriteFile(link, []byte("new"), 0o666)); err != nil {
		t.Fatal(err)
	}
	assertContent("new")
}
