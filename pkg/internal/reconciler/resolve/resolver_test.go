package resolve

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub/resolution"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
)

// pinned follows a time in the name of a bundle.
var pinned = "@sha256:" + strings.Repeat("0", 64)

// world has a resolver that takes as long as a bundle's name says.
type world struct {
	*resolver
	asked atomic.Int32
}

func newWorld(t *testing.T) *world {
	w := &world{}
	w.resolver = newResolver(t.Context(), func(ctx context.Context, _ *plan.Run, reference refs.Reference) (resolution.Result, error) {
		w.asked.Add(1)
		spelt, _, _ := strings.Cut(reference.Params[0].Value.StringVal, "@")
		takes, _ := time.ParseDuration(spelt)
		select {
		case <-ctx.Done():
			return resolution.Result{}, ctx.Err()
		case <-time.After(takes):
			task := &refs.Definition{ID: object.ID{Kind: object.Task}, Task: &pipelinev1.TaskSpec{}}
			return resolution.Result{Answer: refs.Answer{Definition: task}}, nil
		}
	})
	return w
}

// run gives a function that follows a run of so many tasks from the bundle, for a spoke that is waiting or for none.
func (w *world) run(namespace, name, bundle string, tasks int) func(needed bool) *refs.Found {
	pr := &pipelinev1.PipelineRun{Spec: pipelinev1.PipelineRunSpec{PipelineSpec: &pipelinev1.PipelineSpec{}}}
	pr.Namespace, pr.Name, pr.UID = namespace, name, types.UID(name)
	for i := range tasks {
		ref := pipelinev1.ResolverRef{Resolver: "bundles", Params: pipelinev1.Params{
			{Name: "bundle", Value: *pipelinev1.NewStructuredValues(bundle)}, {Name: "name", Value: *pipelinev1.NewStructuredValues(fmt.Sprint(i))},
		}}
		pr.Spec.PipelineSpec.Tasks = append(pr.Spec.PipelineSpec.Tasks, pipelinev1.PipelineTask{TaskRef: &pipelinev1.TaskRef{ResolverRef: ref}})
	}
	run := plan.RunOf(pr)
	state, _ := w.track(types.NamespacedName{Namespace: namespace, Name: name}, run)
	follow := func(needed bool) *refs.Found {
		synctest.Wait()
		found, _ := w.follow(state, plan.Snapshot{Settings: settings.Default(), Sources: plan.Sources{}}, run, needed)
		return found
	}
	follow(false)
	return follow
}

func TestTasksAreResolvedSideBySideAndPinnedOnesOnceInANamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		first, alongside := w.run("team", "first", "1s"+pinned, 18), w.run("team", "alongside", "1s"+pinned, 18)
		if !first(true).Pending {
			t.Error("nothing is awaited")
		}
		time.Sleep(time.Second)
		if lacking := first(true).Uninspected + alongside(true).Uninspected; lacking > 0 || w.asked.Load() != 18 {
			t.Errorf("after one resolution's time, %d tasks are lacking and there were %d requests", lacking, w.asked.Load())
		}
		w.forget(types.NamespacedName{Namespace: "team", Name: "first"})
		w.forget(types.NamespacedName{Namespace: "team", Name: "alongside"})
		for _, test := range []struct {
			namespace, name, bundle string
			requests                int32
		}{{"team", "seen", "1s" + pinned, 0}, {"other", "seen", "1s" + pinned, 18}, {"team", "tag", "1s", 18}, {"team", "tag-again", "1s", 18}} {
			w.asked.Store(0)
			follow := w.run(test.namespace, test.name, test.bundle, 18)
			if pending := follow(true).Pending; pending != (test.requests > 0) || w.asked.Load() != test.requests {
				t.Errorf("%+v: pending %v, %d requests", test, pending, w.asked.Load())
			}
			time.Sleep(time.Second)
		}
	})
}

func TestTheTimeoutCountsFromWhenASpokeWaitsAndALateAnswerStillServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		follow := newWorld(t).run("team", "slow", "55s", 1)
		time.Sleep(20 * time.Second)
		follow(true)
		if time.Sleep(29 * time.Second); !follow(true).Pending {
			t.Error("the time in the queue was counted")
		}
		time.Sleep(time.Second)
		if found := follow(true); found.Pending || !found.Gaps[0].Failed || !strings.Contains(found.Gaps[0].Why, "30s") {
			t.Errorf("after the timeout: %+v", found)
		}
		if time.Sleep(5 * time.Second); len(follow(true).Gaps) > 0 {
			t.Error("the answer was dropped")
		}
	})
}

func TestSlowRunsDoNotKeepAnotherWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.run("team", "slow", "1h", refs.MaxDefinitions)
		beside := w.run("team", "beside", "1s", 18)
		if time.Sleep(time.Second); beside(true).Pending {
			t.Error("one slow run held up another")
		}
		for i := range namespaceSlots / runSlots {
			w.run("team", fmt.Sprint("slow-", i), "1h", refs.MaxDefinitions)
		}
		synctest.Wait()
		behind, elsewhere := w.run("team", "behind", "1s", 18), w.run("other", "elsewhere", "1s", 18)
		if time.Sleep(time.Second); elsewhere(true).Pending {
			t.Error("slow runs held up another namespace")
		}
		if time.Sleep(slotTerm); behind(true).Pending {
			t.Error("slow runs kept their namespace's slots")
		}
	})
}

func TestPinnedDefinitionsStayWithinTheBudget(t *testing.T) {
	c := newPinnedCache(3 * (entryCost + 100))
	for _, key := range []string{"a", "b", "b", "c", "a", "d"} {
		c.add(key, resolution.Result{Size: 100})
	}
	for key, want := range map[string]bool{"a": true, "b": false, "c": true, "d": true} {
		if _, kept := c.get(key); kept != want {
			t.Errorf("%s is kept: %v", key, kept)
		}
	}
}
