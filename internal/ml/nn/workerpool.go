package nn

import (
	"sync"
	"sync/atomic"
	"time"
)

// spinDuration is how long a goroutine polls before it blocks. A small training step takes less
// time than waking a thread, so short waits must spin; on a loaded machine, long waits must
// block.
const spinDuration = 30 * time.Microsecond

// workerPool runs many short parallel loops on the same goroutines. The caller is worker 0, and
// never waits for a task that no other worker has started.
type workerPool struct {
	currentJob  atomic.Pointer[job]
	wakeSignals chan struct{}
	workers     sync.WaitGroup
}

type job struct {
	taskCount                    int32
	body                         func(worker, task int)
	startedCount, completedCount atomic.Int32
	completion                   sync.WaitGroup
}

func startWorkerPool(workerCount int) *workerPool {
	pool := &workerPool{wakeSignals: make(chan struct{}, workerCount-1)}
	for worker := 1; worker < workerCount; worker++ {
		pool.workers.Go(func() {
			for range pool.wakeSignals {
				var lastJob *job
				for spinUntil(func() bool { return pool.currentJob.Load() != lastJob }) {
					lastJob = pool.currentJob.Load()
					lastJob.claimTasks(worker)
				}
			}
		})
	}
	return pool
}

func (c *workerPool) stop() {
	close(c.wakeSignals)
	c.workers.Wait()
}

// runTasks calls body for each task from 0 to taskCount-1, and waits for all of them.
func (c *workerPool) runTasks(taskCount int, body func(worker, task int)) {
	if taskCount == 1 || cap(c.wakeSignals) == 0 {
		for task := range taskCount {
			body(0, task)
		}
		return
	}
	newJob := &job{taskCount: int32(taskCount), body: body}
	newJob.completion.Add(1)
	c.currentJob.Store(newJob)
	for range min(taskCount-1, cap(c.wakeSignals)-len(c.wakeSignals)) {
		c.wakeSignals <- struct{}{}
	}
	newJob.claimTasks(0)
	if !spinUntil(func() bool { return newJob.completedCount.Load() == newJob.taskCount }) {
		newJob.completion.Wait()
	}
}

func (j *job) claimTasks(worker int) {
	for task := j.startedCount.Add(1) - 1; task < j.taskCount; task = j.startedCount.Add(1) - 1 {
		j.body(worker, int(task))
		if j.completedCount.Add(1) == j.taskCount {
			j.completion.Done()
		}
	}
}

// spinUntil reports whether isReady returned true within spinDuration.
func spinUntil(isReady func() bool) bool {
	for start := time.Now(); !isReady(); {
		if time.Since(start) > spinDuration {
			return false
		}
	}
	return true
}
