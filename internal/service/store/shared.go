package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// OpenShared opens the store in directory for managing its users, also while serve has it open.
// It takes the directory lock only if it must create or migrate the store.
func OpenShared(ctx context.Context, directory string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(directory, FileName))
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return Open(ctx, directory)
	}
	db, err := openDatabase(path, 1, "synchronous(FULL)")
	if err != nil {
		return nil, err
	}
	_, isCurrent, err := checkSchemaVersion(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", directory, errors.Join(err, db.Close()))
	}
	if !isCurrent {
		_ = db.Close() // nothing was written
		return Open(ctx, directory)
	}
	return &Store{Reader: Reader{db}, directory: directory, writer: db}, nil
}
