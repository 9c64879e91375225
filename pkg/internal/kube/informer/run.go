package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
)

const (
	// The server is asked to end each watch after watchTerm. One that is still open
	// after FrozenAfter has frozen, and the Informer lists again.
	watchTerm = 20 * time.Second
	// FrozenAfter is the longest that a frozen watch goes unnoticed.
	FrozenAfter = 24 * time.Second
	// openTimeout is shorter than the ten retries after which client-go passes off
	// a watch that never opened as an empty one.
	openTimeout = 9 * time.Second

	pageSize    = 250
	pageTimeout = 15 * time.Second
	// A server that refuses is asked less often than one that does not answer.
	maxRetry        = 4 * time.Second
	maxRetryRefused = 8 * time.Second
)

var errFrozen = fmt.Errorf("the watch froze: %w", context.DeadlineExceeded)

// Source lists and watches some objects.
type Source struct {
	List  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
	// Labels and Fields are selectors.
	Labels, Fields string
	pageSize       int64
}

// Client is any typed or metadata client.
type Client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// From makes a Source of all that a client sees.
func From[L runtime.Object](client Client[L]) Source {
	return Source{
		List:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return client.List(ctx, o) },
		Watch: client.Watch,
	}
}

// Labelled narrows a Source by a label selector.
func (s Source) Labelled(selector string) Source { s.Labels = selector; return s }

// Named narrows a Source to one name.
func (s Source) Named(name string) Source { s.Fields = "metadata.name=" + name; return s }

// Paged makes a Source list fewer objects at a time. A page is decoded whole before it
// is trimmed, so where objects are large, its size sets the peak of memory.
func (s Source) Paged(size int64) Source { s.pageSize = size; return s }

// Cause sorts errors coarsely, so that a retry that fails the same way is no change.
func Cause(err error) metav1.StatusReason {
	if errors.Is(err, ErrSyncing) {
		return "Syncing"
	}
	return apierrors.ReasonForError(err)
}

// Run keeps the Informer filled until the context ends.
func (m *Informer[O, T]) Run(ctx context.Context) {
	// The Reflector would log a server's words, which may echo a Secret.
	ctx = klog.NewContext(ctx, logr.Discard())
	const minRetry = 100 * time.Millisecond
	retry := minRetry
	for {
		began := time.Now()
		round := &round[O, T]{informer: m, listed: map[types.NamespacedName]entry[T]{}}
		err := round.run(ctx)
		if ctx.Err() != nil {
			return
		}
		m.setErr(err)
		if round.watched && time.Since(began) > maxRetry {
			retry = minRetry
		}
		if !routine.Sleep(ctx, wait.Jitter(retry, 0.25)) {
			return
		}
		if retry = min(2*retry, maxRetryRefused); !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			retry = min(retry, maxRetry)
		}
	}
}

// round is one list and the watches that follow it. It is the Reflector's
// ListerWatcher and its store.
type round[O Object, T any] struct {
	informer *Informer[O, T]
	listed   map[types.NamespacedName]entry[T]

	watched  bool
	watchErr error
	// overdue ends the round when a watch has not opened, or not ended, in time.
	overdue *time.Timer
}

func (r *round[O, T]) run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.overdue = time.AfterFunc(math.MaxInt64, func() { cancel(errFrozen) })
	defer r.overdue.Stop()
	lw := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: r.list, WatchFuncWithContext: r.watch}, r)
	err := cache.NewReflectorWithOptions(lw, nil, r, cache.ReflectorOptions{Name: "informer"}).ListAndWatchWithContext(ctx)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case r.watchErr != nil:
		return r.watchErr
	case err != nil:
		return err
	default:
		return ErrSyncing
	}
}

// IsWatchListSemanticsUnSupported makes the Reflector list, which every server can do a page at a time.
func (*round[O, T]) IsWatchListSemanticsUnSupported() bool { return true }

// list trims each page as it comes and hands the Reflector only the version to
// watch from. It asks for the latest state: an older one could lack a new `deny`.
func (r *round[O, T]) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	source := r.informer.options.Source
	empty := &metav1.List{}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, pageTimeout)
		defer cancel()
		page, err := source.List(ctx, options)
		if list, ok := page.(metav1.ListInterface); ok && err == nil {
			empty.ResourceVersion = list.GetResourceVersion()
		}
		return page, err
	})
	pages.PageSize, pages.PageBufferSize = cmp.Or(source.pageSize, pageSize), 0
	clear(r.listed)
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: source.Labels, FieldSelector: source.Fields}, func(item runtime.Object) error {
		o, err := r.cast(item)
		if err != nil {
			return err
		}
		if key, e := r.informer.entryOf(o); e.value != nil {
			r.listed[key] = e
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return empty, nil
}

func (r *round[O, T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	source := r.informer.options.Source
	options.LabelSelector, options.FieldSelector = source.Labels, source.Fields
	options.TimeoutSeconds = new(int64(watchTerm / time.Second))
	r.overdue.Reset(openTimeout)
	w, err := source.Watch(ctx, options)
	if err == nil && ctx.Err() != nil {
		w.Stop()
	}
	if r.watchErr = cmp.Or(err, ctx.Err()); r.watchErr != nil {
		// The Reflector retries some errors for up to a minute, while the Informer would
		// pass for synced. This one it hands back.
		return nil, errors.New("the watch failed")
	}
	r.overdue.Reset(FrozenAfter)
	r.watched = true
	r.informer.setErr(nil)
	return w, nil
}

func (*round[O, T]) cast(item any) (O, error) {
	o, ok := item.(O)
	if !ok {
		return o, fmt.Errorf("got a %T in place of a %T", item, o)
	}
	return o, nil
}

func (r *round[O, T]) Add(item any) error { return r.Update(item) }

func (r *round[O, T]) Update(item any) error {
	o, err := r.cast(item)
	if err == nil {
		r.informer.observe(r.informer.entryOf(o))
	}
	return err
}

func (r *round[O, T]) Delete(item any) error {
	o, err := r.cast(item)
	if err == nil {
		r.informer.observe(keyOf(o), entry[T]{version: o.GetResourceVersion()})
	}
	return err
}

func (r *round[O, T]) Replace(_ []any, version string) error {
	r.informer.replace(r.listed, version)
	r.listed = nil
	return nil
}

func (*round[O, T]) Resync() error { return nil }
