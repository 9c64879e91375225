package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// The test is not parallel: it would slow the others more than it would gain.
func TestNoHeldRunStartsBeforeItsCopies(t *testing.T) {
	const (
		latest  = 5 * time.Second
		atATime = 40
		shared  = "registry-pull"
	)
	count := fixture.Number(t, "SOAK_HELD_RUNS", 20)
	n := newTenant(t)
	n.CreateRepository(map[string]string{syncer.AnnotationSecrets: shared})
	n.CreateSources(shared)
	secrets, twins := map[*rig.Cluster]func() *history[*corev1.Secret]{}, map[*rig.Cluster]*history[*tektonv1.PipelineRun]{}
	for _, spoke := range clusters.Spokes {
		secrets[spoke] = n.recordSecrets(spoke)
		twins[spoke] = record[*tektonv1.PipelineRun](n, spoke.Tekton.TektonV1().PipelineRuns(n.Namespace))
	}
	onHub := record[*tektonv1.PipelineRun](n, clusters.Hub.Tekton.TektonV1().PipelineRuns(n.Namespace))
	workloads := record[*kueue.Workload](n, clusters.Hub.Kueue.KueueV1beta2().Workloads(n.Namespace))

	// A backlog in Kueue would give every Secret time to arrive. So only a few runs are on
	// their way at once, and a Secret's delay counts from when its run has nominees.
	random := rand.New(rand.NewPCG(4, 0))
	runs := make([]*rig.Run, count)
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(atATime)
	for i := range runs {
		run, delay := n.NewRun(fmt.Sprint("run-", i)).SetQueue(rig.HeldQueue), time.Duration(random.Int64N(int64(latest)))
		runs[i] = run
		reaches := func(stage string, test func(kueue.WorkloadStatus) bool) error {
			name := run.WorkloadName()
			return rig.Eventually(ctx, fixture.Patience, func(context.Context) error {
				if !slices.ContainsFunc(workloads.versions(), func(w *kueue.Workload) bool { return w.Name == name && test(w.Status) }) {
					return fmt.Errorf("%s is not %s", run.Name, stage)
				}
				return nil
			})
		}
		group.Go(func() error {
			if err := run.Create(ctx); err != nil {
				return err
			}
			if err := reaches("nominated", func(s kueue.WorkloadStatus) bool { return len(s.NominatedClusterNames) > 0 }); err != nil {
				return err
			}
			time.Sleep(delay)
			if err := errors.Join(run.CreateSecret(ctx), run.OwnSecret(ctx)); err != nil {
				return err
			}
			return reaches("placed", func(s kueue.WorkloadStatus) bool { return s.ClusterName != nil })
		})
	}
	n.Must(group.Wait())
	n.Eventually(func(context.Context) error {
		succeeded := map[string]bool{}
		for _, run := range onHub.versions() {
			if run.IsSuccessful() {
				succeeded[run.Name] = true
			}
		}
		if len(succeeded) < count {
			return fmt.Errorf("%d of %d runs have succeeded", len(succeeded), count)
		}
		return nil
	})

	started := 0
	for _, spoke := range clusters.Spokes {
		n.Eventually(spoke.Holds(n.Namespace))
		copies := secrets[spoke]()
		made, removed, born := copies.revisions(n, watch.Added), copies.revisions(n, watch.Deleted), twins[spoke].revisions(n, watch.Added)
		before := func(revisions []int, moment int) int {
			i, _ := slices.BinarySearch(revisions, moment)
			return i
		}
		for _, run := range runs {
			if len(born[run.Name]) == 0 && len(made[run.Secret.Name]) > 0 {
				t.Errorf("%s got the Secret of %s, and did not run it", spoke.Name, run.Name)
			}
			for _, birth := range born[run.Name] {
				started++
				for _, secret := range []string{run.Secret.Name, shared} {
					if before(made[secret], birth) == before(removed[secret], birth) {
						t.Errorf("the twin of %s was created on %s at revision %d without %s (made %v, removed %v)",
							run.Name, spoke.Name, birth, secret, made[secret], removed[secret])
					}
				}
			}
		}
		t.Logf("%s ran %d", spoke.Name, len(born))
	}
	if started != count {
		t.Errorf("%d twins were created for %d runs", started, count)
	}
}

func TestASpokeOutsideClustersIsNeverReleased(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	barred, permitted := clusters.Spokes[0], clusters.Spokes[1]
	n.CreateRepository(map[string]string{syncer.AnnotationClusters: permitted.Name})
	secrets := n.recordSecrets(barred)
	workloads := record[*kueue.Workload](n, barred.Kueue.KueueV1beta2().Workloads(n.Namespace))

	// The Secrets come once the barred spoke has quota for every run, so that it is a real contender.
	runs := make([]*rig.Run, 4)
	for i := range runs {
		runs[i] = n.NewRun(fmt.Sprint("run-", i)).SetQueue(rig.HeldQueue)
		n.Must(runs[i].Create(t.Context()))
	}
	for _, run := range runs {
		n.awaitHeld(run, barred)
		n.Must(run.CreateSecret(t.Context()))
	}
	for _, run := range runs {
		if spoke := n.AwaitSpoke(run); spoke != permitted {
			t.Errorf("%s went to %s", run.Name, spoke.Name)
		}
		n.awaitEnd(run, tektonv1.PipelineRunReasonSuccessful)
	}
	n.Eventually(func(context.Context) error {
		if gone := len(workloads.versions(watch.Deleted)); gone < len(runs) {
			return fmt.Errorf("only %d Workloads have left %s", gone, barred.Name)
		}
		return nil
	})
	for _, workload := range workloads.versions() {
		if slices.ContainsFunc(workload.Status.AdmissionChecks, func(c kueue.AdmissionCheckState) bool { return c.State == kueue.CheckStateReady }) {
			t.Errorf("%s was released on %s", workload.Name, barred.Name)
		}
	}
	if names := secrets().names(); len(names) > 0 {
		t.Errorf("%s got %q", barred.Name, names)
	}
}

// awaitHeld waits until the run has quota on the spoke.
func (n tenant) awaitHeld(run *rig.Run, spoke *rig.Cluster) {
	n.Helper()
	n.Eventually(func(ctx context.Context) error {
		workload, err := run.WorkloadOn(ctx, spoke)
		if err == nil && !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadQuotaReserved) {
			return fmt.Errorf("%s has no quota on %s: %v", run.Name, spoke.Name, workload.Status.Conditions)
		}
		return err
	})
}

// endsUnserved creates a held run that cannot be served. It has to fail on the hub with the
// reason on it, having been dispatched no more than once, and give its quota back.
func (n tenant) endsUnserved(run *rig.Run, reason syncer.Reason, words ...string) {
	n.Helper()
	var workloads []*history[*kueue.Workload]
	var twins []*history[*tektonv1.PipelineRun]
	for _, spoke := range clusters.Spokes {
		workloads = append(workloads, record[*kueue.Workload](n, spoke.Kueue.KueueV1beta2().Workloads(n.Namespace)))
		twins = append(twins, record[*tektonv1.PipelineRun](n, spoke.Tekton.TektonV1().PipelineRuns(n.Namespace)))
	}
	n.Must(run.SetQueue(rig.HeldQueue).Create(n.Context()))
	ended := n.awaitEnd(run, tektonv1.PipelineRunReason(reason))
	if cause := ended.Status.Conditions[0].Message; !rig.HasAll(cause, words...) || ended.IsPending() {
		n.Errorf("the run is %q, and its condition says %q", ended.Spec.Status, cause)
	}
	n.Eventually(run.Told(reason, words...))

	atRest := func(ctx context.Context) error {
		workload, err := run.WorkloadOn(ctx, clusters.Hub)
		if err == nil && !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished) {
			return fmt.Errorf("the hub Workload is not finished: %v", workload.Status.Conditions)
		}
		dispatches := 0
		for i, spoke := range clusters.Spokes {
			if made, gone := len(workloads[i].versions(watch.Added)), len(workloads[i].versions(watch.Deleted)); made > 1 || made != gone {
				return fmt.Errorf("%s got the Workload %d times, and lost it %d times", spoke.Name, made, gone)
			}
			dispatches += len(twins[i].versions(watch.Added))
			err = errors.Join(err, spoke.Holds(n.Namespace)(ctx))
		}
		if dispatches > 0 {
			return fmt.Errorf("%d twins were created", dispatches)
		}
		return err
	}
	n.Eventually(atRest)
	n.Consistently(atRest)
}

func TestARefusedHeldRunEnds(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.CreateRepository(nil)
	n.CreateSources("admin")
	run := n.NewRun("greedy")
	run.PipelineRun.Annotations[syncer.AnnotationSecrets] = "admin"
	n.Must(run.CreateSecret(t.Context()))
	n.endsUnserved(run, syncer.ReasonNotAllowed, `Secret "admin"`, syncer.AnnotationAllowSecrets)
}

func TestAHeldRunThatNoSpokeMayTakeEnds(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.CreateRepository(map[string]string{syncer.AnnotationClusters: "elsewhere"})
	run := n.NewRun("homeless")
	n.Must(run.CreateSecret(t.Context()))
	n.endsUnserved(run, syncer.ReasonClusterNotAllowed, syncer.AnnotationClusters)
}

// The test is not parallel, because the setting holds for every run.
func TestAHeldRunTimesOut(t *testing.T) {
	n := newTenant(t)
	n.Must(clusters.Hub.Configure(t.Context(), map[string]string{"hold-timeout": "3s"}))
	defer func() { n.Must(clusters.Hub.Configure(t.Context(), map[string]string{"hold-timeout": ""})) }()
	run := n.NewRun("secretless")
	n.endsUnserved(run, syncer.ReasonHoldTimedOut, run.Secret.Name)
}

func TestPreStepInAHeldRun(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.CreateRepository(map[string]string{syncer.AnnotationAllowSecrets: "push"})
	n.CreateSources("push")
	run := n.NewRun("both").SetQueue(rig.HeldQueue).
		AddPreStep(tektonv1.Param{Name: syncer.ParamSecrets, Value: tektonv1.ParamValue{Type: tektonv1.ParamTypeArray, ArrayVal: []string{"push"}}})
	n.runsWithExactly(run, "clone", func(spoke *rig.Cluster) {
		preStep, err := spoke.Tekton.TektonV1beta1().CustomRuns(n.Namespace).List(t.Context(), metav1.ListOptions{})
		n.Must(err)
		if len(preStep.Items) != 1 || !preStep.Items[0].IsSuccessful() || !strings.Contains(fmt.Sprint(preStep.Items[0].Status.Results), "push") {
			t.Errorf("the pre-steps are %+v", preStep.Items)
		}
	}, "secrets/push")
}

// The test is not parallel, because it changes the queue that the others use.
func TestTakingTheHoldOffAQueueReleasesItsRuns(t *testing.T) {
	n := newTenant(t)
	setHold := func(on bool) {
		for _, spoke := range clusters.Spokes {
			n.Must(spoke.SetHold(t.Context(), rig.Queue, on))
			n.Eventually(func(ctx context.Context) error {
				queue, err := spoke.Kueue.KueueV1beta2().ClusterQueues().Get(ctx, rig.Queue, metav1.GetOptions{})
				if err != nil {
					return err
				}
				if active := meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive); active.ObservedGeneration != queue.Generation {
					return errors.New("the queue's new checks have not been seen")
				}
				return nil
			})
		}
	}
	setHold(true)
	defer setHold(false)
	run := n.NewRun("secretless")
	n.Must(run.Create(t.Context()))
	n.Eventually(run.Told(syncer.ReasonSourceMissing))
	for _, spoke := range clusters.Spokes {
		if _, err := run.On(t.Context(), spoke); err == nil {
			t.Fatalf("the run was not held back from %s", spoke.Name)
		}
	}
	setHold(false)
	n.AwaitSpoke(run)
}
