package transport

import (
	"bytes"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// A sender may abort at any chunk and retry with another chunk size. The aborted chunk may be
// stored at any later time.
func TestReassemblyToleratesRetriesAndLateChunks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		message := &Message{Body: rapid.SliceOfN(rapid.Byte(), 1, 60).Draw(t, "body")}
		reassembler := assembler{}
		completeCount := 0
		var lateChunks [][]byte
		addChunk := func(chunk []byte) {
			actual, err := reassembler.addChunk("edge", chunk, 1, time.Time{})
			if err != nil || actual != nil && !bytes.Equal(actual.Body, message.Body) {
				t.Fatalf("unexpected message %v or error %v", actual, err)
			} else if actual != nil {
				completeCount++
			}
		}
		for remainingFailures := rapid.IntRange(0, 3).Draw(t, "failures"); remainingFailures >= 0; remainingFailures-- {
			size := rapid.IntRange(1, 20).Draw(t, "size")
			for offset := 0; offset < len(message.Body); offset += size {
				chunk := message.appendChunk(nil, offset, min(offset+size, len(message.Body)))
				if remainingFailures > 0 && rapid.Bool().Draw(t, "fails") {
					lateChunks = append(lateChunks, chunk)
					break
				}
				addChunk(chunk)
				if len(lateChunks) > 0 && rapid.Bool().Draw(t, "arrivesLate") {
					addChunk(lateChunks[0])
					lateChunks = lateChunks[1:]
				}
			}
		}
		if completeCount == 0 {
			t.Fatal("the message was never reassembled")
		}
	})
}

func TestIncompleteMessageExpires(t *testing.T) {
	reassembler := assembler{}
	start := time.Now()
	must(reassembler.addChunk("dead", (&Message{Body: randomBytes(9)}).appendChunk(nil, 0, 4), 5, start))
	for _, step := range []struct {
		elapsed  time.Duration
		expected uint64
	}{{maxChunkInterval, 5}, {2 * reassemblyTimeout, 7}} {
		must(reassembler.addChunk("live", new(Message).appendChunk(nil, 0, 0), 6, start.Add(step.elapsed)))
		if actual := reassembler.oldestSequence(7); actual != step.expected {
			t.Errorf("after %v the oldest sequence is %d, expected %d", step.elapsed, actual, step.expected)
		}
	}
}

func FuzzReassembly(f *testing.F) {
	message := &Message{Body: randomBytes(30)}
	f.Add(message.appendChunk(nil, 0, 10), message.appendChunk(nil, 10, 30))
	f.Add([]byte{Version + 1}, []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		reassembler := assembler{}
		for _, chunk := range [][]byte{first, second} {
			if actual, _ := reassembler.addChunk(
				"edge",
				chunk,
				1,
				time.Time{},
			); actual != nil &&
				len(actual.Body) > len(first)+len(second) {
				t.Fatal("the message is larger than its chunks")
			}
		}
	})
}
