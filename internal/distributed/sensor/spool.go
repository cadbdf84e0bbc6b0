package sensor

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/flowsieve/flowsieve/internal/base/wait"
	"github.com/flowsieve/flowsieve/internal/distributed/transport"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/history"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// The keys of the sensor's state in its store.
const (
	countersKey      = "spool"
	messageKeyPrefix = "parcel/"
	configKey        = "brief"
	carryoverKey     = "carry"
	storedItemsKey   = "stored-items"
)

// messageHeaderSize is the size of the instance id that precedes each stored message body.
const messageHeaderSize = 8

// spool holds the messages that the broker has not acknowledged. A message is stored in the same
// transaction as its inputs' checkpoints, so each record of a file is in exactly one message.
type spool struct {
	store *store.Store
	// instanceID is new for each process, so that a data directory restored from a backup does not reuse
	// message ids.
	instanceID uint64
	// added is notified when there may be a new message to send.
	added wait.Signal

	// writeMu serializes updates. mu guards only counters, so that reading them does not wait for the
	// disk.
	writeMu, mu sync.Mutex
	counters    spoolCounters
}

// spoolCounters holds the totals since the data directory was created.
type spoolCounters struct {
	// LastSent is the number of the last acknowledged message, and LastStored that of the last stored one.
	LastSent   uint64 `json:"Sent"`
	LastStored uint64 `json:"Stored"`
	// PendingBytes is the total size of the unacknowledged messages.
	PendingBytes int64 `json:"Bytes"`
	// Records counts the accepted records, and Dropped those discarded while the spool was full.
	Records   uint64 `json:"Records"`
	Dropped   uint64 `json:"Dropped"`
	BytesSent uint64 `json:"BytesSent"`
}

func openSpool(ctx context.Context, st *store.Store) (*spool, error) {
	s := &spool{store: st, instanceID: rand.Uint64(), added: wait.NewSignal()}
	err := st.LoadJSON(ctx, countersKey, &s.counters)
	return s, err
}

func (s *spool) snapshot() spoolCounters {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counters
}

func (s *spool) update(ctx context.Context, modify func(*store.Tx, *spoolCounters)) error {
	return s.updateWithFlows(ctx, nil, modify)
}

// updateWithFlows calls modify in a transaction that also commits flows, unless that is nil.
func (s *spool) updateWithFlows(ctx context.Context, flows *history.Writer, modify func(*store.Tx, *spoolCounters)) error {
	commit := s.store.Update
	if flows != nil {
		commit = flows.Commit
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	next := s.snapshot()
	err := commit(ctx, func(tx *store.Tx) error {
		modify(tx, &next)
		if next.LastSent == next.LastStored {
			next.PendingBytes = 0 // the size of a corrupt message is unreliable
		}
		return tx.SaveJSON(countersKey, next)
	})
	if err != nil {
		return fmt.Errorf("writing the spool: %w", err)
	}
	s.setCounters(next)
	return nil
}

func (s *spool) setCounters(counters spoolCounters) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters = counters
}

func formatMessageKey(number uint64) string { return messageKeyPrefix + strconv.FormatUint(number, 10) }

// spoolEntry is the content of one spool transaction.
type spoolEntry struct {
	bodies                    [][]byte
	carryover                 []byte
	checkpoints               []stream.CheckpointUpdate
	recordCount, droppedCount uint64
	// flows holds the flows of the digests in bodies.
	flows *history.Writer
}

func (s *spool) appendEntry(ctx context.Context, entry *spoolEntry) error {
	err := s.updateWithFlows(ctx, entry.flows, func(tx *store.Tx, counters *spoolCounters) {
		for _, body := range entry.bodies {
			s.addMessage(tx, counters, body)
		}
		tx.SetState(carryoverKey, entry.carryover)
		for _, checkpoint := range entry.checkpoints {
			tx.SetPosition(checkpoint.Key, checkpoint.Value)
		}
		counters.Records += entry.recordCount
		counters.Dropped += entry.droppedCount
	})
	s.added.Notify()
	return err
}

func (s *spool) addMessage(tx *store.Tx, counters *spoolCounters, body []byte) {
	counters.LastStored++
	counters.PendingBytes += int64(len(body))
	header := binary.BigEndian.AppendUint64(nil, s.instanceID)
	tx.SetState(formatMessageKey(counters.LastStored), append(header, body...))
}

// peekMessage returns the next message to send, or nil. If that message is corrupt,
// it quarantines it, notifies added and returns nil.
func (s *spool) peekMessage(ctx context.Context, now time.Time) (*transport.Message, error) {
	counters := s.snapshot()
	if counters.LastSent == counters.LastStored {
		return nil, nil
	}
	storedBytes, err := s.store.GetState(ctx, formatMessageKey(counters.LastSent+1))
	if corrupt, isCorrupt := errors.AsType[*store.CorruptError](err); isCorrupt {
		err = s.update(ctx, func(tx *store.Tx, counters *spoolCounters) {
			tx.Quarantine(corrupt, "the flows of this message are lost", false, now)
			counters.LastSent++
			counters.PendingBytes -= int64(len(storedBytes) - messageHeaderSize)
		})
		s.added.Notify()
		return nil, err
	}
	if err != nil || len(storedBytes) < messageHeaderSize {
		return nil, fmt.Errorf("reading the spool: %w", cmp.Or(err, store.ErrNotFound))
	}
	return &transport.Message{
		Series: binary.BigEndian.Uint64(storedBytes),
		Number: counters.LastSent + 1,
		Body:   storedBytes[messageHeaderSize:],
	}, nil
}

// removeMessage deletes the oldest message, which the broker has acknowledged.
func (s *spool) removeMessage(ctx context.Context, message *transport.Message) error {
	return s.update(ctx, func(tx *store.Tx, counters *spoolCounters) {
		tx.DeleteState(formatMessageKey(message.Number))
		counters.LastSent = message.Number
		counters.PendingBytes -= int64(len(message.Body))
		counters.BytesSent += uint64(len(message.Body))
	})
}
