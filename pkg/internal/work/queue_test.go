package work_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/work"
)

// waits runs one key through passes that ask for each Next in turn, and gives the time between them.
func waits(t *testing.T, asks ...work.Next) (between []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		queue := work.NewQueue[string]()
		queue.Add("key")
		var last time.Time
		queue.Run(ctx, 1, func(context.Context, string) (next work.Next) {
			if !last.IsZero() {
				between = append(between, time.Since(last))
			}
			if last = time.Now(); len(between) < len(asks) {
				next = asks[len(between)]
			}
			return next
		})
	})
	return between
}

func TestWhenTheNextPassComes(t *testing.T) {
	const ms = time.Millisecond
	fail := work.Next{Backoff: true}
	for name, test := range map[string]struct {
		asks []work.Next
		want []time.Duration
	}{
		"never":                       {},
		"after a time":                {[]work.Next{work.In(time.Minute)}, []time.Duration{time.Minute}},
		"after a time that has gone":  {[]work.Next{work.In(-time.Minute), work.In(0)}, []time.Duration{ms, ms}},
		"failures double the wait":    {[]work.Next{fail, fail, fail}, []time.Duration{50 * ms, 100 * ms, 200 * ms}},
		"a success resets it":         {[]work.Next{fail, fail, work.In(ms), fail}, []time.Duration{50 * ms, 100 * ms, ms, 50 * ms}},
		"a floor lengthens it":        {[]work.Next{{Backoff: true, Floor: time.Second}}, []time.Duration{time.Second}},
		"a deadline is not put off":   {[]work.Next{fail.And(work.In(ms))}, []time.Duration{ms}},
		"nor does it put off a retry": {[]work.Next{fail.And(work.In(time.Minute))}, []time.Duration{50 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := waits(t, test.asks...); !slices.Equal(got, test.want) {
				t.Errorf("waited %v, want %v", got, test.want)
			}
		})
	}
}

func TestBackoffIsBounded(t *testing.T) {
	got := waits(t, slices.Repeat([]work.Next{{Backoff: true}}, 100)...)
	if len(got) != 100 || !slices.IsSorted(got) || got[99] != work.MaxBackoff {
		t.Errorf("waited %v, want 100 waits that grow to %s", got, work.MaxBackoff)
	}
}

func TestAndKeepsTheSoonestTimeAndTheHighestFloor(t *testing.T) {
	for _, test := range []struct{ a, b, want work.Next }{
		{},
		{a: work.Next{After: 2}, want: work.Next{After: 2}},
		{work.Next{After: 2}, work.Next{After: 1}, work.Next{After: 1}},
		{work.Next{Backoff: true, Floor: 3}, work.Next{After: 1, Floor: 2}, work.Next{After: 1, Backoff: true, Floor: 3}},
	} {
		if one, other := test.a.And(test.b), test.b.And(test.a); one != test.want || other != test.want {
			t.Errorf("%+v and %+v give %+v and %+v, want %+v", test.a, test.b, one, other, test.want)
		}
	}
}

func TestAKeyHasOnePassAtATimeAndLosesNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := work.NewQueue[string]()
		var passes atomic.Int32
		go queue.Run(t.Context(), 4, func(context.Context, string) work.Next {
			passes.Add(1)
			time.Sleep(time.Second)
			return work.Next{}
		})
		for range 3 {
			queue.Add("key")
			synctest.Wait()
		}
		if got := passes.Load(); got != 1 {
			t.Fatalf("%d passes ran at once", got)
		}
		if time.Sleep(time.Minute); passes.Load() != 2 {
			t.Errorf("made %d passes, want one more for the changes during the first", passes.Load())
		}
	})
}

func TestWorkersAreBoundedAndStopWithoutDraining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers = 3
		queue := work.NewQueue[int]()
		for key := range 100 {
			queue.Add(key)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		var mu sync.Mutex
		var finished []int
		queue.Run(ctx, workers, func(_ context.Context, key int) work.Next {
			time.Sleep(time.Second)
			mu.Lock()
			defer mu.Unlock()
			finished = append(finished, key)
			return work.Next{Backoff: key >= workers}
		})
		// Two rounds began before the end, and Run waited for the second.
		if slices.Sort(finished); !slices.Equal(finished, []int{0, 1, 2, 3, 4, 5}) {
			t.Errorf("finished %v", finished)
		}
	})
}
