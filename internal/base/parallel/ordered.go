package parallel

import (
	"context"
	"runtime"
	"sync"
)

// ForOrdered calls produce concurrently for each i in [0, itemCount), and consume with each result
// in order of i, on the caller's goroutine. The call of produce for i starts only after consume has
// returned for i-lookahead, and reuses that result. ForOrdered stops at the first error in that
// order, and waits for the running calls.
func ForOrdered[T any](
	ctx context.Context, itemCount, lookahead int, produce func(worker, i int, result *T) error, consume func(i int, result *T) error,
) error {
	lookahead = min(lookahead, itemCount)
	results := make([]T, lookahead)
	completions := make([]chan error, lookahead)
	tasks := make(chan int, lookahead)
	for i := range lookahead {
		completions[i] = make(chan error, 1)
		tasks <- i
	}
	var group sync.WaitGroup
	defer group.Wait()
	defer close(tasks)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for worker := range min(lookahead, cpuCount, runtime.GOMAXPROCS(0)) {
		group.Go(func() {
			for i := range tasks {
				err := ctx.Err()
				if err == nil {
					err = produce(worker, i, &results[i%lookahead])
				}
				completions[i%lookahead] <- err
			}
		})
	}
	for i := range itemCount {
		if err := <-completions[i%lookahead]; err != nil {
			return err
		}
		if err := consume(i, &results[i%lookahead]); err != nil {
			return err
		}
		if i+lookahead < itemCount {
			tasks <- i + lookahead
		}
	}
	return ctx.Err()
}
