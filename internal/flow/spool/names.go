package spool

import (
	"github.com/flowsieve/flowsieve/internal/flow"
)

const maxNameRecordsPerPart = 4096

// namePart holds name records of one window, as [flow.PackNameRecords] returns them.
type namePart struct {
	recordCount  int
	events, text chunk
}

// AddNameRecords copies records into their windows.
func (s *Flows) AddNameRecords(records []flow.NameRecord) error {
	for len(records) > 0 {
		window := records[0].Window()
		part := s.openNamePart(window)
		limit := min(len(records), maxNameRecordsPerPart-part.recordCount)
		count := 1
		for count < limit && records[count].Window() == window {
			count++
		}
		if err := part.appendRecords(s.store, records[:count]); err != nil {
			return err
		}
		records = records[count:]
	}
	return nil
}

func (s *Flows) openNamePart(window flow.Window) *namePart {
	parts := s.nameParts[window]
	if len(parts) > 0 && parts[len(parts)-1].recordCount < maxNameRecordsPerPart {
		return parts[len(parts)-1]
	}
	part := new(namePart)
	s.nameParts[window] = append(parts, part)
	return part
}

func (p *namePart) appendRecords(store *Store, records []flow.NameRecord) error {
	events, text := flow.PackNameRecords(records)
	p.recordCount += len(records)
	if err := store.appendToChunk(&p.events, asBytes(events)); err != nil {
		return err
	}
	return store.appendToChunk(&p.text, text)
}

// HasNameRecords reports whether any name record is stored.
func (s *Flows) HasNameRecords() bool { return len(s.nameParts) > 0 }

// ForEachNameBatch calls visit with the name records of window, in insertion order. visit may
// retain them.
func (s *Flows) ForEachNameBatch(window flow.Window, visit func([]flow.NameRecord)) (err error) {
	var events []flow.NameEvent
	var text []byte
	for _, part := range s.nameParts[window] {
		events, err = loadChunk(s.store, &part.events, events[:0])
		if err != nil {
			return err
		}
		text, err = loadChunk(s.store, &part.text, text[:0])
		if err != nil {
			return err
		}
		records, err := flow.UnpackNameRecords(events, text)
		if err != nil {
			return err
		}
		visit(records)
	}
	return nil
}
