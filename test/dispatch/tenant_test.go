package dispatch_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"knative.dev/pkg/apis"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const (
	// patience bounds every wait. Only a failing test uses it up.
	patience = 3 * time.Minute
	// quiet is how long a test watches for something that must not happen.
	quiet = 3 * time.Second
)

// tenant is one test's namespace, on every cluster, with a plain queue and a held one.
type tenant struct {
	*testing.T
	namespace string
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

func newTenant(t *testing.T) tenant {
	t.Helper()
	name := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	n := tenant{t, fmt.Sprintf("%.50s-%s", name, rand.String(4))}
	n.must(clusters.Tenant(t.Context(), n.namespace))
	n.must(clusters.HoldQueue(t.Context(), n.namespace))
	// Until then, one spoke could win a run merely because the other's queue is not ready.
	for _, spoke := range clusters.Spokes {
		n.eventually(func(ctx context.Context) error {
			queue, err := spoke.Kueue.KueueV1beta2().LocalQueues(n.namespace).Get(ctx, rig.HeldQueue, metav1.GetOptions{})
			if err == nil && !meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.LocalQueueActive) {
				return fmt.Errorf("the held queue on %s is not active: %v", spoke.Name, queue.Status.Conditions)
			}
			return err
		})
	}
	return n
}

func (n tenant) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n tenant) eventually(check func(context.Context) error) {
	n.Helper()
	n.must(rig.Eventually(n.Context(), patience, check))
}

func (n tenant) consistently(check func(context.Context) error) {
	n.Helper()
	n.must(rig.Consistently(n.Context(), quiet, check))
}

func (n tenant) newRun(name string) *rig.Run { return clusters.Hub.NewRun(n.namespace, name) }

func (n tenant) createRepository(annotations map[string]string) {
	n.Helper()
	_, err := clusters.Hub.CreateRepository(n.Context(), n.namespace, annotations)
	n.must(err)
}

// createSecret makes a hub Secret, and returns the value of its key "token".
func (n tenant) createSecret(name string) string {
	n.Helper()
	token := rig.TokenPrefix + rand.String(16)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"token": token}}
	_, err := clusters.Hub.Kube.CoreV1().Secrets(n.namespace).Create(n.Context(), secret, metav1.CreateOptions{})
	n.must(err)
	return token
}

func (n tenant) awaitSpoke(run *rig.Run) *rig.Cluster {
	n.Helper()
	spoke, err := run.AwaitSpoke(n.Context(), patience)
	n.must(err)
	return spoke
}

// awaitEnd waits for the hub run's final condition, which has to have one of the reasons.
func (n tenant) awaitEnd(run *rig.Run, reasons ...tektonv1.PipelineRunReason) *tektonv1.PipelineRun {
	n.Helper()
	ended, err := run.AwaitDone(n.Context(), patience)
	n.must(err)
	if outcome := ended.Status.GetCondition(apis.ConditionSucceeded); !slices.Contains(reasons, tektonv1.PipelineRunReason(outcome.Reason)) {
		n.Fatalf("run %s ended as %s, not %s: %s", run.Name, outcome.Reason, reasons, outcome.Message)
	}
	return ended
}

// awaitPod waits until a task's pod is running. See rig.LabelKeepRunning.
func (n tenant) awaitPod(run *rig.Run, spoke *rig.Cluster, task string) {
	n.Helper()
	n.eventually(func(ctx context.Context) error {
		pods, err := spoke.Kube.CoreV1().Pods(n.namespace).List(ctx, metav1.ListOptions{
			LabelSelector: fmt.Sprintf("%s=%s,%s=%s", pipeline.PipelineRunLabelKey, run.Name, pipeline.PipelineTaskLabelKey, task),
			FieldSelector: "status.phase=Running",
		})
		if err != nil || len(pods.Items) > 0 {
			return err
		}
		twin, err := run.On(ctx, spoke)
		if err != nil {
			return err
		}
		return fmt.Errorf("task %s is not running: %v", task, twin.Status.Conditions)
	})
}
