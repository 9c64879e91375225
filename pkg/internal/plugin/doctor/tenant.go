package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/installation"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
)

// recent is how far back a namespace's reports are looked at.
const recent = 24 * time.Hour

// tenant checks one namespace.
type tenant struct {
	*doctor
	namespace string
}

// CheckNamespace checks what a tenant can see and fix. It reads nothing outside the namespace, and no Secret.
func CheckNamespace(ctx context.Context, in *installation.Installation, namespace string, now time.Time) ([]Finding, error) {
	t := tenant{&doctor{Installation: in, Options: Options{Now: now}, dispatching: sets.New[string]()}, namespace}
	t.policies = map[string]policy.Policy{}
	found, err := in.Kube.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the hub has no namespace %q", namespace)
	}
	var findings []Finding
	for _, step := range []step{
		{"APIs", t.apis},
		{"Namespace", func(_ context.Context, c *check) string {
			if !t.failed(c, err, "get the Namespace") {
				t.checkLayer(c, plan.NamespaceOf(found), "kubectl edit namespace "+namespace)
			}
			return "Its annotations can be read."
		}},
		{"LocalQueues", t.localQueues},
		{"Repositories", t.ownRepositories},
		{"runs", t.reports},
	} {
		findings = append(findings, step.run(ctx, "")...)
	}
	return findings, ctx.Err()
}

// failed is check.failed, with a remedy that is open to a tenant.
func (t tenant) failed(c *check, err error, what string) bool {
	if apierrors.IsForbidden(err) {
		c.add(finding.Unchecked, "", "You may not "+what+".", fmt.Sprintf("Ask for that right in namespace %q.", t.namespace))
		return true
	}
	return c.failed(err, what)
}

func (t tenant) apis(ctx context.Context, c *check) string {
	if !t.failed(c, checkAPIs(ctx, c, t.Kube.CoreV1().RESTClient()), "list the hub's APIs") {
		t.checkReportsServed(ctx, c, "Ask the hub's administrator to upgrade tekton-syncer.")
	}
	return "Tekton Pipelines, Kueue's v1beta2 and RunReports are served."
}

func (t tenant) localQueues(ctx context.Context, c *check) string {
	var names []string
	err := each(ctx, t.Kueue.KueueV1beta2().LocalQueues(t.namespace).List, func(queue *kueue.LocalQueue) {
		names = append(names, queue.Name)
		t.dispatching.Insert(t.namespace)
		active := meta.FindStatusCondition(queue.Status.Conditions, kueue.LocalQueueActive)
		if active != nil && active.Status == metav1.ConditionFalse {
			c.problem(finding.ReasonKueueMisconfigured,
				fmt.Sprintf("Kueue does not use LocalQueue %q; its reason is %s.", queue.Name, active.Reason),
				fmt.Sprintf("Ask the hub's administrator about ClusterQueue %q.", queue.Spec.ClusterQueue))
		}
	})
	if !t.failed(c, err, "list LocalQueues") && len(names) == 0 {
		c.problem(finding.ReasonQueueMissing, "The namespace has no LocalQueue, so no run is dispatched.",
			"Create one, as in examples/multikueue-tenant.yaml.")
	}
	return "Runs can be queued in " + some(names) + "."
}

func (t tenant) ownRepositories(ctx context.Context, c *check) string {
	count := 0
	err := each(ctx, t.PaC.PipelinesascodeV1alpha1().Repositories(t.namespace).List, func(repo *pacv1alpha1.Repository) {
		count++
		t.checkRepository(c, repo)
	})
	if apierrors.IsNotFound(err) {
		return "Pipelines-as-Code is not installed, and need not be."
	}
	t.failed(c, err, "list Repositories")
	return fmt.Sprintf("Checked: %d.", count)
}

// reports gives one finding for each reason for which runs were not served, with the words of the latest.
// A run that has ended is only a warning, since its cause may have been fixed.
func (t tenant) reports(ctx context.Context, c *check) string {
	type kind struct {
		reason string
		ended  bool
	}
	total, counts, latest := 0, map[kind]int{}, map[kind]*v1alpha1.RunReport{}
	err := each(ctx, t.Syncer.SyncerV1alpha1().RunReports(t.namespace).List, func(r *v1alpha1.RunReport) {
		ended := r.Status.Outcome != ""
		if ended && t.Now.Sub(r.CreationTimestamp.Time) > recent {
			return
		}
		total++
		state := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionDelivered)
		if state == nil || !report.Unserved(*state) {
			return
		}
		k := kind{state.Reason, ended}
		if counts[k]++; latest[k] == nil || latest[k].CreationTimestamp.Before(&r.CreationTimestamp) {
			latest[k] = r
		}
	})
	if apierrors.IsNotFound(err) {
		return "" // The check of APIs has told.
	}
	t.failed(c, err, "list RunReports")
	byName := func(a, b kind) int { return strings.Compare(latest[a].Name, latest[b].Name) }
	for _, k := range slices.SortedFunc(maps.Keys(counts), byName) {
		severity, format := finding.Problem, "Runs that are not served now: %d. The latest is %q: %s"
		if k.ended {
			severity, format = finding.Warning, "Runs that ended unserved in the last day: %d. The latest is %q: %s"
		}
		r := latest[k]
		state := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionDelivered)
		c.add(severity, syncer.Reason(k.reason), fmt.Sprintf(format, counts[k], r.Name, state.Message),
			fmt.Sprintf("See `kubectl syncer explain -n %s %s`.", t.namespace, r.Name))
	}
	return fmt.Sprintf("RunReports of the last day: %d. None tells of a wait or a refusal.", total)
}
