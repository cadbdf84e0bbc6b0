package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Backup writes a consistent, compacted copy of the store in directory to outputPath, which must
// be missing or empty. It reads one snapshot, so it neither blocks a running writer nor waits for it.
func Backup(ctx context.Context, directory, outputPath string) error {
	path, err := filepath.Abs(filepath.Join(directory, FileName))
	if err != nil {
		return err
	}
	if _, err := os.Stat(path); err != nil { // SQLite would create an empty database
		return fmt.Errorf("data directory %s has no store: %w", directory, err)
	}
	outputPath, err = filepath.Abs(outputPath)
	if err != nil {
		return err
	}
	db, err := openDatabase(path, 1, "synchronous(FULL)")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, `VACUUM INTO ?`, outputPath); err != nil {
		return fmt.Errorf("copying %s: %w", path, err)
	}
	return nil
}
