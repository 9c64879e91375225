package informer_test

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
)

var refusals = map[string]error{
	"connection refused": syscall.ECONNREFUSED,
	"unavailable":        apierrors.NewServiceUnavailable("later"),
	"throttled":          apierrors.NewTooManyRequests("later", 1),
	"forbidden":          forbidden,
}

// refuse ends the watch, and fails every request with the error, unless that is nil.
func (w *watched) refuse(err error) {
	w.with(func() {
		if w.beforeList, w.beforeWatch = nil, nil; err != nil {
			w.beforeList, w.beforeWatch = failWith(err), failWith(err)
			w.watcher.Stop()
		}
	})
}

func TestAShortRefusalIsRiddenOut(t *testing.T) {
	for name, refusal := range refusals {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				w := newWatched().run(t)
				// The first comes while the watch is new, and has given nothing.
				for _, text := range []string{"one", "two", "three"} {
					w.refuse(refusal)
					w.put("team/a", text)
					pass(1500 * time.Millisecond)
					w.refuse(nil)
					pass(time.Second)
					w.send(everything)
					w.expect(t, "team/a", text)
				}
				if len(w.lists) != 1 || !slices.Equal(w.states, []error{nil}) {
					t.Errorf("listed %d times, and the states were %v", len(w.lists), w.states)
				}
			})
		})
	}
}

func TestALongRefusalIsToldAndEndsInAList(t *testing.T) {
	for name, refusal := range refusals {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				w := newWatched().run(t)
				pass(2 * time.Second)
				w.refuse(refusal)
				w.put("team/a", "unseen")
				pass(informer.ResumeWithin + time.Second)
				if err := w.informer.Err(); !errors.Is(err, refusal) {
					t.Fatalf("Err is %v", err)
				}
				w.refuse(nil)
				pass(time.Second)
				if w.expect(t, "team/a", "unseen"); w.informer.Err() != nil {
					t.Errorf("Err is %v after a new list", w.informer.Err())
				}
			})
		})
	}
}

func TestAServerThatHasRestartedIsListedWithNoAlarm(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWatched().run(t)
		pass(2 * time.Second)
		w.with(func() { w.beforeList = failWith(refusals["unavailable"]) })
		w.put("team/a", "unseen")
		w.fail(expired)
		pass(1500 * time.Millisecond)
		w.refuse(nil)
		pass(3 * time.Second)
		if w.expect(t, "team/a", "unseen"); !slices.Equal(w.states, []error{nil, informer.ErrSyncing, nil}) {
			t.Errorf("the states were %v", w.states)
		}
	})
}

func TestAWatchResumesFromItsBookmark(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWatched().run(t)
		w.watcher.Action(watch.Bookmark, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "77"}})
		w.watcher.Stop()
		pass(time.Millisecond)
		if last := w.watches[len(w.watches)-1]; last.ResourceVersion != "77" || !last.AllowWatchBookmarks || w.informer.Len() != 0 {
			t.Errorf("resumed with %+v, and keeps %d objects", last, w.informer.Len())
		}
	})
}

func TestWatchesThatCloseAsTheyOpenAreNotLive(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWatched().run(t)
		pass(2 * time.Second)
		w.with(func() { w.emptyWatches, w.beforeList = true, failWith(context.DeadlineExceeded); w.watcher.Stop() })
		if pass(informer.ResumeWithin + time.Second); w.informer.Err() == nil || len(w.watches) > 20 {
			t.Errorf("Err is %v after %d watches", w.informer.Err(), len(w.watches))
		}
	})
}
