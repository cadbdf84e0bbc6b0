package parquet

import (
	"testing"
	"testing/synctest"
)

func TestQueueLimitsPrefetchedText(t *testing.T) {
	const maxVectorCount, textLimit = 8, 100
	for textBytes, expectedCount := range map[int]int{0: maxVectorCount, 30: 3, 10 * textLimit: 1} {
		synctest.Test(t, func(t *testing.T) {
			queue := newVectorQueue(maxVectorCount, textLimit)
			values := new(vector)
			values.ownValues.Text = make([]byte, textBytes)
			go func() {
				for err := error(nil); err == nil; {
					err = queue.send(t.Context(), values)
				}
			}()
			for range 2 * maxVectorCount {
				synctest.Wait()
				if len(queue.vectors) != expectedCount {
					t.Fatalf("%d vectors of %d bytes are queued, expected %d", len(queue.vectors), textBytes, expectedCount)
				}
				queue.receive()
			}
		})
	}
}
