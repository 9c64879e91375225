package faults_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

var (
	pipelineRuns = pipelinev1.SchemeGroupVersion.WithResource("pipelineruns")
	customRuns   = pipelinev1beta1.SchemeGroupVersion.WithResource("customruns")
	repositories = schema.GroupVersionResource{Group: "pipelinesascode.tekton.dev", Version: "v1alpha1", Resource: "repositories"}

	readsAll  = proxy.Verb("list", "watch")
	forbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")).Status()
)

// patchUntyped makes an edit that a typed client could not.
func (w *world) patchUntyped(c *rig.Cluster, resource schema.GroupVersionResource, name, patch string) {
	w.Helper()
	w.Must(fixture.ErrOf(c.Dynamic.Resource(resource).Namespace(w.Namespace).
		Patch(w.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})))
}

// warnings gives the namespace's Warnings on the hub, each with the object that it is about.
func (w *world) warnings(ctx context.Context) (all []string, err error) {
	list, err := w.Hub.Kube.CoreV1().Events(w.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning"})
	if err != nil {
		return nil, err
	}
	for _, e := range list.Items {
		all = append(all, fmt.Sprintf("%s/%s %s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Reason, e.Message))
	}
	return all, nil
}

func (w *world) warned(beginning string) rig.Check {
	return func(ctx context.Context) error {
		all, err := w.warnings(ctx)
		if err == nil && !strings.Contains("\n"+strings.Join(all, "\n"), "\n"+beginning) {
			return fmt.Errorf("no warning begins with %s: %q", beginning, all)
		}
		return err
	}
}

// restart replaces a replica with one that has to list what the first has watched.
func (w *world) restart(r *replica) *replica {
	w.Must(r.Stop())
	next := w.launch(r.hub)
	w.Must(next.Await(w.Context(), rig.Answers(next.ProbesURL+"/readiness")))
	return next
}

func TestForbiddenKindStopsOnlyWhatNeedsIt(t *testing.T) {
	for side, reason := range map[string]syncer.Reason{"hub": syncer.ReasonHubUnreadable, "spoke": syncer.ReasonSpokeForbidden} {
		t.Run(side, func(t *testing.T) {
			w := newWorld(t)
			s, r := w.addSpoke(), w.start()
			send := func(configMap string) *rig.Run {
				w.Apply(w.Hub, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+configMap+"}}")
				run := w.newRun().AddPreStep()
				run.PipelineRun.Annotations[syncer.AnnotationConfigMaps] = configMap
				w.send(s, run)
				w.Must(fixture.ErrOf(run.CreatePreStep(w.Context(), s.cluster)))
				return run
			}
			w.Eventually(preStepIs(s, send("old"), corev1.ConditionTrue))

			path := map[string]*proxy.Proxy{"hub": r.hub, "spoke": s.Proxy}[side]
			since, end := proxy.Since(time.Now()), path.Answer(listsAll.And(proxy.Resource("configmaps")), forbidden)
			w.restart(r)
			plain, needy := w.sendGated(s), send("new")
			w.Eventually(preStepIs(s, plain, corev1.ConditionTrue), w.delivered(s, plain, needy), s.available, s.degraded(reason),
				needy.Told(reason, `ConfigMap "new"`, "watch configmaps"))
			w.Consistently(preStepIs(s, needy, corev1.ConditionUnknown), s.isNotSent(since.And(proxy.Writes).And(proxy.Resource("configmaps"))))
			if needy.Told(syncer.ReasonSourceMissing)(w.Context()) == nil {
				t.Error("what could not be looked up was called missing")
			}
			end()
			w.Eventually(preStepIs(s, needy, corev1.ConditionTrue))
		})
	}
}

func TestUndecodableRunStopsOnlyItself(t *testing.T) {
	const bad, good = `{"spec": {"timeouts": {"pipeline": "1d"}}}`, `{"spec": {"timeouts": {"pipeline": "24h"}}}`
	w := newWorld(t)
	s, r := w.addSpoke(), w.start()
	served, twin, step := w.sendRun(s), w.sendRun(s), w.sendGated(s)
	w.Eventually(w.delivered(s, served, twin, step), preStepIs(s, step, corev1.ConditionTrue))
	preStep, err := step.PreStepOn(w.Context(), s.cluster)
	w.Must(err)
	waiting := w.sendBare(s)
	w.patchUntyped(w.Hub, pipelineRuns, served.Name, bad)
	w.patchUntyped(w.Hub, pipelineRuns, waiting.Name, bad)
	w.patchUntyped(s.cluster, pipelineRuns, twin.Name, bad)
	w.patchUntyped(s.cluster, customRuns, preStep.Name, `{"spec": {"timeout": "1d"}}`)
	w.Eventually(waiting.Told(syncer.ReasonUndecodable, waiting.Name, "on the hub", "spec.timeouts"),
		twin.Told(syncer.ReasonUndecodable, twin.Name, s.name), step.Told(syncer.ReasonUndecodable, preStep.Name, s.name))
	w.Must(waiting.CreateSecret(w.Context()))

	othersAreServed := func() {
		w.Eventually(preStepIs(s, w.sendGated(s), corev1.ConditionTrue), s.available, s.degraded(syncer.ReasonUndecodable))
		w.Consistently(w.delivered(s, served, twin, step), w.NoSecret(s.cluster, waiting.Secret.Name))
	}
	othersAreServed()
	w.restart(r)
	othersAreServed()

	w.patchUntyped(w.Hub, pipelineRuns, waiting.Name, good)
	w.Eventually(w.delivered(s, waiting))
}

// Every world watches all Repositories, so the others show too that this one stops nothing else.
func TestUndecodableRepositoryStopsOnlyItsRuns(t *testing.T) {
	w := newWorld(t)
	s, r := w.addSpoke(), w.start()
	w.Apply(w.Hub, `{apiVersion: pipelinesascode.tekton.dev/v1alpha1, kind: Repository, metadata: {name: bad}, spec: {url: "https://git.invalid/bad"}}`)
	send := func() *rig.Run {
		run := w.newRun()
		run.PipelineRun.Annotations[packeys.Repository] = "bad"
		w.send(s, run)
		return run
	}
	served := send()
	w.Eventually(w.delivered(s, served))
	w.patchUntyped(w.Hub, repositories, "bad",
		`{"pipelinerun_status": [{"conditions": [{"type": "Succeeded", "status": "True", "lastTransitionTime": "yesterday"}]}]}`)
	w.Eventually(w.warned(`Repository/bad Undecodable: Repository "bad"`))

	var waiting []*rig.Run
	othersAreServed := func() {
		run := send()
		waiting = append(waiting, run)
		w.Eventually(w.delivered(s, w.sendRun(s)), run.Told(syncer.ReasonUndecodable, `Repository "bad"`, "pipelinerun_status"))
		w.Consistently(w.delivered(s, served), w.NoSecret(s.cluster, run.Secret.Name))
	}
	othersAreServed()
	w.restart(r)
	othersAreServed()

	w.patchUntyped(w.Hub, repositories, "bad", `{"pipelinerun_status": null}`)
	w.Eventually(w.delivered(s, waiting...))
}

func TestReplicaIsNotReadyUntilItHasGoodSettings(t *testing.T) {
	w := newWorld(t)
	w.configure(syncer.SettingsConfigMap, map[string]string{"hold-timeout": "soon"})
	r := w.launch(w.newHubProxy())
	ready := rig.Answers(r.ProbesURL + "/readiness")
	s := w.addSpoke()
	w.Eventually(s.degraded(syncer.ReasonSettingsInvalid))
	if ready(w.Context()) == nil {
		t.Error("a replica that can deliver nothing is ready")
	}
	w.configure(syncer.SettingsConfigMap, map[string]string{"hold-timeout": "1m"})
	w.Eventually(ready, s.available)
	w.configure(syncer.SettingsConfigMap, map[string]string{"hold-timeout": "soon"})
	w.Eventually(s.degraded(syncer.ReasonSettingsInvalid))
	w.Now(ready, s.available)
}

func TestSpokeIsNotAvailableWhileTheHubIsRead(t *testing.T) {
	w := newWorld(t)
	s, r := w.addSpoke(), w.start()
	reachable := func(want string) rig.Check {
		return func(ctx context.Context) error {
			metrics, err := r.Metrics(ctx)
			for line := range strings.Lines(metrics) {
				if strings.HasPrefix(line, "syncer_spoke_reachable") && strings.HasSuffix(line, " "+want+"\n") {
					return nil
				}
			}
			return errors.Join(err, errors.New("the gauge is not "+want))
		}
	}
	w.Eventually(s.available, reachable("1"))

	// The hub has forgotten its history, so every list is followed by another.
	end := r.hub.Answer(readsAll.And(proxy.Resource("workloads")), apierrors.NewResourceExpired("too old").Status())
	r.hub.Cut()()
	w.Eventually(reachable("0"), func(ctx context.Context) error {
		status, err := s.status(ctx)
		if err == nil && (!meta.IsStatusConditionFalse(status.Status.Conditions, v1alpha1.ConditionAvailable) ||
			!meta.IsStatusConditionTrue(status.Status.Conditions, v1alpha1.ConditionProgressing)) {
			return fmt.Errorf("the conditions are %v", status.Status.Conditions)
		}
		return err
	})
	end()
	w.Eventually(s.available, reachable("1"))
}

func TestShortRefusalGoesUnnoticed(t *testing.T) {
	const refusal, resumeWithin = 1500 * time.Millisecond, 5 * time.Second
	for _, side := range []string{"spoke", "hub"} {
		t.Run(side, func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			path := map[string]*proxy.Proxy{"spoke": s.Proxy, "hub": w.start().hub}[side]
			w.CreateSources("shared-a")
			run := w.sendGated(s, "shared-a")
			w.Eventually(preStepIs(s, run, corev1.ConditionTrue), run.Told(syncer.ReasonDelivered), s.available)

			// Knative's own informer of our namespace's ConfigMaps lists again whenever it likes.
			lists := proxy.Verb("list").And(proxy.Namespace("")).And(proxy.Since(time.Now()))
			end := path.Answer(proxy.All, apierrors.NewServiceUnavailable("later").Status())
			time.AfterFunc(refusal, end)
			path.Cut()()
			w.Consistently(s.available)
			w.EditSecret(w.Hub, "shared-a", fixture.Rotate)
			w.Eventually(w.holds(s, "shared-a"), preStepIs(s, w.sendGated(s), corev1.ConditionTrue))

			fixture.Consistently(t, resumeWithin, s.available)
			if warnings, err := w.warnings(w.Context()); err != nil || len(warnings) > 0 {
				t.Errorf("the warnings are %q: %v", warnings, err)
			}
			if again := path.Requests(lists); len(again) > 0 {
				t.Errorf("these were listed again: %v", again)
			}
		})
	}
}
