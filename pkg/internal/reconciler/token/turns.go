package token

import (
	"context"
	"sync"
)

// turns lets only so many go at once in each line. A line lasts while someone is in it.
type turns struct {
	size int

	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	slots   chan struct{}
	members int
}

// take waits for a turn, which release ends.
func (t *turns) take(ctx context.Context, name string) (release func(), err error) {
	l := t.join(name)
	select {
	case l.slots <- struct{}{}:
		return func() { <-l.slots; t.leave(name) }, nil
	case <-ctx.Done():
		t.leave(name)
		return nil, ctx.Err()
	}
}

func (t *turns) join(name string) *line {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.lines = map[string]*line{}
	}
	if t.lines[name] == nil {
		t.lines[name] = &line{slots: make(chan struct{}, t.size)}
	}
	t.lines[name].members++
	return t.lines[name]
}

func (t *turns) leave(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines[name].members--; t.lines[name].members == 0 {
		delete(t.lines, name)
	}
}
