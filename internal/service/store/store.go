// Package store holds the persistent state of serve in one SQLite database.
//
// Read operations are methods of [Reader], which [Store] and [Tx] embed. They run concurrently
// with each other and with the single writer, [Store.Update]. A write is durable when Update
// returns.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver
)

// Errors that callers can test for.
var (
	ErrNotFound    = errors.New("not found")
	ErrInUse       = errors.New("locked by another flowsieve process: stop that process, or use a different --data")
	ErrTruncated   = errors.New(FileName + " is empty, so its data has been lost: restore a backup, or delete the file to start again")
	ErrNewerSchema = errors.New("the database schema is newer than this binary supports: upgrade flowsieve")
)

// FileName is the name of the database file in the data directory.
const FileName = "flowsieve.db"

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open database. It is safe for concurrent use.
type Store struct {
	Reader
	directory       string
	lock            *flock.Flock
	readers, writer *sql.DB
}

// Open opens the store in directory, creating or migrating it as needed. It returns [ErrInUse]
// if another process has it open.
func Open(ctx context.Context, directory string) (*Store, error) {
	database := &Store{directory: directory, lock: flock.New(filepath.Join(directory, "lock"))}
	if err := database.initialize(ctx); err != nil {
		_ = database.Close()
		return nil, fmt.Errorf("data directory %s: %w", directory, err)
	}
	return database, nil
}

func (s *Store) initialize(ctx context.Context) error {
	if err := os.MkdirAll(s.directory, 0o700); err != nil {
		return err
	}
	if isLocked, err := s.lock.TryLock(); err != nil {
		return err
	} else if !isLocked {
		return ErrInUse
	}
	path, err := filepath.Abs(filepath.Join(s.directory, FileName))
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = createDatabase(ctx, path)
	case err == nil && info.Size() == 0:
		err = ErrTruncated
	}
	if err != nil {
		return err
	}
	s.writer, err = openDatabase(
		path,
		1,
		"journal_mode(WAL)",
		"synchronous(FULL)",
		"foreign_keys(1)",
		"journal_size_limit(67108864)",
	)
	if err != nil {
		return err
	}
	if err := migrate(ctx, s.writer); err != nil {
		return err
	}
	const readerCount = 8
	s.readers, err = openDatabase(path, readerCount, "query_only(1)")
	s.db = s.readers
	return err
}

// createDatabase creates a database without tables. It is renamed to path once
// it has a header, so that an empty file at path always indicates data loss.
func createDatabase(ctx context.Context, path string) error {
	temporaryPath := path + ".new"
	// SQLite would create a world-readable file. The write-ahead log inherits this mode.
	err := os.WriteFile(temporaryPath, nil, 0o600)
	if err != nil {
		return err
	}
	// Most bytes are in large blobs, which take two system calls per page.
	db, err := openDatabase(temporaryPath, 1, "page_size(16384)")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
	err = errors.Join(err, db.Close())
	if err != nil {
		return err
	}
	// SQLite would apply the log of a deleted database to the new one.
	err = os.Remove(path + "-wal")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(temporaryPath, path)
}

func openDatabase(path string, connectionCount int, pragmas ...string) (*sql.DB, error) {
	// temp_store(MEMORY) lets reads succeed on a full disk.
	settings := url.Values{
		"_txlock": {"immediate"},
		"_pragma": append(pragmas, "busy_timeout(30000)", "temp_store(MEMORY)", "cache_size(-8192)"),
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings.Encode()}
	db, err := sql.Open("sqlite", name.String())
	if err == nil {
		db.SetMaxOpenConns(connectionCount)
		db.SetMaxIdleConns(connectionCount)
	}
	return db, err
}

// checkSchemaVersion returns the migrations of db, and reports whether all have been applied.
func checkSchemaVersion(ctx context.Context, db *sql.DB) (_ *goose.Provider, isCurrent bool, err error) {
	scripts, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, false, err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, scripts)
	if err != nil {
		return nil, false, err
	}
	current, latest, err := provider.GetVersions(ctx)
	if err == nil && current > latest {
		err = ErrNewerSchema
	}
	return provider, current == latest, err
}

func migrate(ctx context.Context, db *sql.DB) error {
	provider, _, err := checkSchemaVersion(ctx, db)
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// Close closes the database and releases the directory lock.
func (s *Store) Close() error {
	var errs []error
	for _, db := range []*sql.DB{s.readers, s.writer} {
		if db != nil {
			errs = append(errs, db.Close())
		}
	}
	if s.lock != nil {
		errs = append(errs, s.lock.Close())
	}
	return errors.Join(errs...)
}

// Directory returns the data directory.
func (s *Store) Directory() string { return s.directory }

// Size returns the size of the database and its write-ahead log, in bytes.
func (s *Store) Size() int64 {
	var size int64
	for _, suffix := range []string{"", "-wal"} {
		if info, err := os.Stat(filepath.Join(s.directory, FileName+suffix)); err == nil {
			size += info.Size()
		}
	}
	return size
}

// Update calls apply in a transaction. It rolls back if apply or any write fails.
func (s *Store) Update(ctx context.Context, apply func(*Tx) error) error {
	sqlTx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = sqlTx.Rollback() }()
	tx := &Tx{Reader: Reader{sqlTx}, ctx: ctx, sqlTx: sqlTx}
	err = apply(tx)
	tx.auditRequest()
	if err != nil || tx.err != nil {
		return errors.Join(tx.err, err)
	}
	err = tx.runDeferred()
	if err != nil {
		return err
	}
	return sqlTx.Commit()
}

// Tx is a transaction. After a write fails, later writes are skipped and Update returns the
// first error.
type Tx struct {
	Reader
	ctx   context.Context
	sqlTx *sql.Tx
	err   error
	// isAudited is set once the transaction has an audit entry.
	isAudited bool
	// deferred holds the functions of Defer, by key.
	deferred map[string]func(context.Context) error
}

// exec runs statement and returns the ID of the last inserted row.
func (tx *Tx) exec(statement string, args ...any) (id int64) {
	if tx.err != nil {
		return 0
	}
	result, err := tx.sqlTx.ExecContext(tx.ctx, statement, args...)
	if tx.recordError(err) {
		id, tx.err = result.LastInsertId()
	}
	return id
}

func (tx *Tx) recordError(err error) bool {
	if tx.err == nil {
		tx.err = err
	}
	return tx.err == nil
}
