package informer_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
)

// server stands in for an API server whose watch sends an event only when the test says.
// Real servers cannot be made to lag by an exact number of events; test/faults uses those.
type server struct {
	mu      sync.Mutex
	objects map[types.NamespacedName]*corev1.ConfigMap
	// history[i] made version i+1.
	history []watch.Event
	// sent is the version that the open watch has reached.
	sent    int
	watcher *watch.RaceFreeFakeWatcher

	lists, watches []metav1.ListOptions
	// beforeList and beforeWatch may fail a request, or hold it up.
	beforeList, beforeWatch func(context.Context) error
	// emptyWatches is what client-go makes of connections that close as they open.
	emptyWatches bool
}

func (s *server) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) List(ctx context.Context, options metav1.ListOptions) (*corev1.ConfigMapList, error) {
	var before func(context.Context) error
	s.with(func() { s.lists, before = append(s.lists, options), s.beforeList })
	if before != nil {
		if err := before(ctx); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.history))}}
	keys := slices.SortedFunc(maps.Keys(s.objects), func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
	from, _ := strconv.Atoi(options.Continue)
	to := min(len(keys), from+int(options.Limit))
	for _, key := range keys[from:to] {
		list.Items = append(list.Items, *s.objects[key])
	}
	if to < len(keys) {
		list.Continue = strconv.Itoa(to)
	}
	return list, nil
}

func (s *server) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	var before func(context.Context) error
	s.with(func() { s.watches, before = append(s.watches, options), s.beforeWatch })
	if before != nil {
		if err := before(ctx); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.emptyWatches {
		return watch.NewEmptyWatch(), nil
	}
	s.sent, _ = strconv.Atoi(options.ResourceVersion)
	s.watcher = watch.NewRaceFreeFake()
	opened := s.watcher
	context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			time.Sleep(time.Microsecond) // A real clock has passed the deadline by now.
		}
		opened.Stop()
	})
	return opened, nil
}

func keyOf(name string) types.NamespacedName {
	namespace, name, _ := strings.Cut(name, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// put creates or updates namespace/name, and returns the server's answer.
func (s *server) put(name, text string) *corev1.ConfigMap {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := keyOf(name)
	o := &corev1.ConfigMap{Data: map[string]string{"text": text}}
	o.Namespace, o.Name, o.ResourceVersion = key.Namespace, key.Name, strconv.Itoa(len(s.history)+1)
	event := watch.Event{Type: watch.Modified, Object: o}
	if s.objects[key] == nil {
		event.Type = watch.Added
	}
	s.objects[key], s.history = o, append(s.history, event)
	return o
}

// remove deletes namespace/name, and returns what it was, or nil.
func (s *server) remove(name string) *corev1.ConfigMap {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.objects[keyOf(name)]
	if was != nil {
		last := was.DeepCopy()
		last.ResourceVersion = strconv.Itoa(len(s.history) + 1)
		s.history = append(s.history, watch.Event{Type: watch.Deleted, Object: last})
		delete(s.objects, keyOf(name))
	}
	return was
}

const everything = 1 << 30

// send lets the watch catch up by that many events.
func (s *server) send(count int) {
	for more := true; more && count > 0; count-- {
		s.with(func() {
			if more = s.sent < len(s.history); more {
				s.watcher.Action(s.history[s.sent].Type, s.history[s.sent].Object)
				s.sent++
			}
		})
		synctest.Wait()
	}
}

// fail ends the watch with an error event.
func (s *server) fail(status metav1.Status) {
	s.with(func() { s.watcher.Error(&status) })
	synctest.Wait()
}

// value is what the tests' Informer keeps. Each word of its text is an index term.
type value struct {
	name, text string
	version    int
}

// dropped is the text of an object that Trim keeps nothing of.
const dropped = "dropped"

func trim(o *corev1.ConfigMap) *value {
	if o == nil || o.Data["text"] == dropped {
		return nil
	}
	version, _ := strconv.Atoi(o.ResourceVersion)
	return &value{name: o.Name, text: o.Data["text"], version: version}
}

func (v *value) String() string {
	if v == nil {
		return "-"
	}
	return v.text
}

// watched is an Informer of a server, and what it has told.
type watched struct {
	*server
	informer *informer.Informer[*corev1.ConfigMap, value]
	changes  []string
	states   []error
}

func newWatched() *watched {
	w := &watched{server: &server{objects: map[types.NamespacedName]*corev1.ConfigMap{}}}
	w.informer = informer.New(informer.Options[*corev1.ConfigMap, value]{
		Source: informer.From(w.server).Labelled("ours").Named("any"),
		Trim:   trim,
		Index:  func(v *value) []string { return strings.Split(v.text, " ") },
		Changed: func(key types.NamespacedName, before, after *value) {
			w.with(func() { w.changes = append(w.changes, key.String()+": "+before.String()+" > "+after.String()) })
		},
		StateChanged: func() { w.with(func() { w.states = append(w.states, w.informer.Err()) }) },
	})
	w.put("other/first", dropped) // No real server is at version 0.
	return w
}

func (w *watched) run(t *testing.T) *watched {
	go w.informer.Run(t.Context())
	synctest.Wait()
	return w
}

func (w *watched) get(name string) *value {
	return w.informer.Get(keyOf(name).Namespace, keyOf(name).Name)
}

func (w *watched) expect(t *testing.T, name, text string) {
	t.Helper()
	if got := w.get(name).String(); got != text {
		t.Fatalf("%s is %q, want %q", name, got, text)
	}
}

// expectTold checks the changes told since the last call, in any order.
func (w *watched) expectTold(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	w.with(func() { got, w.changes = w.changes, nil })
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("told %q, want %q", got, want)
	}
}

func bubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}
