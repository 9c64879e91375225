//go:build e2e && linux

package e2e

import (
	"context"
	"slices"
	"sync"
	"testing"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// history is what has been in a spoke's namespace. Kueue removes all of it as soon as a run ends.
type history struct {
	secrets  versions[*corev1.Secret]
	pods     versions[*corev1.Pod]
	twins    versions[*tektonv1.PipelineRun]
	preSteps versions[*tektonv1beta1.CustomRun]
}

func (h *history) record(t *testing.T, c *rig.Cluster, namespace string) {
	t.Helper()
	h.secrets.record(t, c.Kube.CoreV1().Secrets(namespace).Watch)
	h.pods.record(t, c.Kube.CoreV1().Pods(namespace).Watch)
	h.twins.record(t, c.Tekton.TektonV1().PipelineRuns(namespace).Watch)
	h.preSteps.record(t, c.Tekton.TektonV1beta1().CustomRuns(namespace).Watch)
}

// versions holds every state of one kind's objects, oldest first.
type versions[T metav1.Object] struct {
	mu   sync.Mutex
	seen []T
}

func (v *versions[T]) record(t *testing.T, start func(context.Context, metav1.ListOptions) (watch.Interface, error)) {
	t.Helper()
	ctx := t.Context()
	changes, err := start(ctx, metav1.ListOptions{ResourceVersion: "0"})
	fixture.Must(t, err)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() {
		for change := range changes.ResultChan() {
			if object, ok := change.Object.(T); ok {
				v.mu.Lock()
				v.seen = append(v.seen, object)
				v.mu.Unlock()
			}
		}
		if ctx.Err() == nil {
			t.Errorf("the watch on %T ended early, so the history has a gap", *new(T))
		}
	})
}

func (v *versions[T]) all() []T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.seen)
}

// first returns the oldest version that matches, and ends the test if there is none.
func (v *versions[T]) first(t *testing.T, what string, matches func(T) bool) T {
	t.Helper()
	seen := v.all()
	i := slices.IndexFunc(seen, matches)
	if i < 0 {
		t.Fatalf("the spoke never had %s", what)
	}
	return seen[i]
}

func anyOne[T any](T) bool { return true }

// wantOrder compares etcd's revisions, which all kinds share here.
func wantOrder(t *testing.T, objects ...metav1.Object) {
	t.Helper()
	earlier := objects[0]
	for _, object := range objects[1:] {
		order, err := resourceversion.CompareResourceVersion(earlier.GetResourceVersion(), object.GetResourceVersion())
		fixture.Must(t, err)
		if order >= 0 {
			t.Errorf("%T %s came before %T %s", object, object.GetName(), earlier, earlier.GetName())
		}
		earlier = object
	}
}
