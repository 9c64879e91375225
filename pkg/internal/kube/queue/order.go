package queue

import (
	"container/list"
	"reflect"
	"sync"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/metrics"
)

// Priority says which keys go first. Within one, namespaces take turns.
type Priority int

// The priorities.
const (
	// Low is for work that nobody waits for, such as a look at what was served before a restart.
	Low Priority = iota
	Normal
	Urgent
)

// mayStart reports whether a namespace that holds some workers gets one more. Alone it gets a third, half or
// two thirds of them, by priority, and the next namespace that much of the rest. So passes that hang leave some free.
func (p Priority) mayStart(held, free int) bool { return 2*held < free<<p }

// order is a work queue that is fair between namespaces. Like client-go's, it holds a key once, and hands it
// to one worker at a time. It is not built on that one, which cannot hold a key back while a worker is free.
type order[K comparable] struct {
	metrics     metrics.Queue
	namespaceOf func(K) string

	mu      sync.Mutex
	changed sync.Cond
	closed  bool
	free    int
	waiting int
	entries map[K]*entry[K]
	lines   map[string]*line
	// turns has, for each priority, the lines with such a key. The one that was served last is last.
	turns [Urgent + 1]list.List
}

// line is one namespace's keys.
type line struct {
	namespace string
	// entries counts its keys, and held those of them that are in a pass.
	entries, held int
	keys          [Urgent + 1]list.List
	turn          [Urgent + 1]*list.Element
}

// entry is a key that waits, or is in a pass.
type entry[K comparable] struct {
	key      K
	line     *line
	priority Priority
	since    time.Time
	// place is nil during a pass, and again is true if the key has been added since that began.
	place *list.Element
	again bool
}

func newOrder[K comparable](m metrics.Queue) *order[K] {
	o := &order[K]{metrics: m, entries: map[K]*entry[K]{}, lines: map[string]*line{}}
	o.changed.L, o.namespaceOf = &o.mu, func(K) string { return "" }
	if path := namespaceField(reflect.TypeFor[K]()); path != nil {
		o.namespaceOf = func(key K) string { return reflect.ValueOf(key).FieldByIndex(path).String() }
	}
	return o
}

// namespaceField finds the first string called Namespace in a struct, or in the structs within it.
func namespaceField(t reflect.Type) []int {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for i := range t.NumField() {
		field := t.Field(i)
		if field.Name == "Namespace" && field.Type.Kind() == reflect.String {
			return []int{i}
		}
		if path := namespaceField(field.Type); path != nil {
			return append([]int{i}, path...)
		}
	}
	return nil
}

func (o *order[K]) Add(key K) { o.add(key, Normal) }

func (o *order[K]) add(key K, priority Priority) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch e := o.entries[key]; {
	case o.closed:
	case e == nil:
		namespace := o.namespaceOf(key)
		if o.lines[namespace] == nil {
			o.lines[namespace] = &line{namespace: namespace}
		}
		e = &entry[K]{key: key, line: o.lines[namespace], priority: priority, since: time.Now()}
		o.entries[key] = e
		e.line.entries++
		o.push(e)
	case e.place == nil:
		e.again, e.priority = true, max(e.priority, priority)
	case priority > e.priority:
		o.remove(e)
		e.priority = priority
		o.push(e)
	}
}

func (o *order[K]) push(e *entry[K]) {
	l, p := e.line, e.priority
	if l.turn[p] == nil {
		l.turn[p] = o.turns[p].PushBack(l)
	}
	e.place = l.keys[p].PushBack(e)
	o.waiting++
	o.metrics.Grew(1)
	o.changed.Signal()
}

func (o *order[K]) remove(e *entry[K]) {
	l, p := e.line, e.priority
	l.keys[p].Remove(e.place)
	if e.place = nil; l.keys[p].Len() == 0 {
		o.turns[p].Remove(l.turn[p])
		l.turn[p] = nil
	}
	o.waiting--
	o.metrics.Grew(-1)
}

func (o *order[K]) setWorkers(workers int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.free = workers
}

// Get waits until some key may have a worker.
func (o *order[K]) Get() (key K, closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.closed {
		if e := o.next(); e != nil {
			o.turns[e.priority].MoveToBack(e.line.turn[e.priority])
			o.remove(e)
			o.metrics.Waited(time.Since(e.since))
			e.priority = Low
			e.line.held++
			o.free--
			return e.key, false
		}
		o.changed.Wait()
	}
	return key, true
}

// next passes over only lines that hold workers, so it is quick however many there are.
func (o *order[K]) next() *entry[K] {
	for p := Urgent; p >= Low && o.free > 0; p-- {
		for turn := o.turns[p].Front(); turn != nil; turn = turn.Next() {
			if l := turn.Value.(*line); l.namespace == "" || p.mayStart(l.held, o.free) {
				return l.keys[p].Front().Value.(*entry[K])
			}
		}
	}
	return nil
}

func (o *order[K]) Done(key K) {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := o.entries[key]
	e.line.held--
	o.free++
	o.changed.Signal()
	if e.again && !o.closed {
		e.again, e.since = false, time.Now()
		o.push(e)
		return
	}
	delete(o.entries, key)
	if e.line.entries--; e.line.entries == 0 {
		delete(o.lines, e.line.namespace)
	}
}

func (o *order[K]) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.waiting
}

// ShutDown drops the keys that wait.
func (o *order[K]) ShutDown() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.metrics.Grew(-int64(o.waiting))
	o.closed, o.waiting = true, 0
	o.changed.Broadcast()
}

// ShutDownWithDrain is ShutDown: it is Run that waits for the passes.
func (o *order[K]) ShutDownWithDrain() { o.ShutDown() }

func (o *order[K]) ShuttingDown() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.closed
}
