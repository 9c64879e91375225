// Package routine runs goroutines that last as long as a context.
package routine

import (
	"context"
	"sync"
	"time"
)

// All runs the parts side by side, and returns once the last has.
func All(ctx context.Context, parts ...func(context.Context)) {
	var running sync.WaitGroup
	for _, run := range parts {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}

// Sleep reports whether the time passed before the context ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
