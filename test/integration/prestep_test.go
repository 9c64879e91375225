package integration_test

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"testing"
	"time"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const (
	timedOut  = syncer.Reason(tektonv1beta1.CustomRunReasonTimedOut)
	cancelled = syncer.Reason(tektonv1beta1.CustomRunReasonCancelled)
)

func param(name string, values ...string) tektonv1.Param {
	return tektonv1.Param{Name: name, Value: tektonv1.ParamValue{Type: tektonv1.ParamTypeArray, ArrayVal: values}}
}

func timeout(d time.Duration) func(*tektonv1beta1.CustomRun) {
	return func(run *tektonv1beta1.CustomRun) { run.Spec.Timeout = &metav1.Duration{Duration: d} }
}

func embedded(run *tektonv1beta1.CustomRun) {
	run.Spec.CustomRef = nil
	run.Spec.CustomSpec = &tektonv1beta1.EmbeddedCustomRunSpec{TypeMeta: runtime.TypeMeta{APIVersion: syncer.PreStepAPIVersion, Kind: syncer.PreStepKind}}
}

// keeps passes while the pre-step has the status that it has now.
func (n tenant) keeps(run *rig.Run, c *rig.Cluster) rig.Check {
	was := n.preStep(run, c).Status
	return func(context.Context) error {
		if now := n.preStep(run, c).Status; !reflect.DeepEqual(now, was) {
			return fmt.Errorf("the pre-step's status was %+v and is %+v", was, now)
		}
		return nil
	}
}

func TestPreStepPassesWithResults(t *testing.T) {
	t.Parallel()
	for form, edit := range map[string]func(*tektonv1beta1.CustomRun){"taskRef": func(*tektonv1beta1.CustomRun) {}, "taskSpec": embedded} {
		t.Run(form, func(t *testing.T) {
			n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "push"})
			n.createConfigMap("ca", "x")
			run := n.send(n.NewRun("build").AddPreStep(param(syncer.ParamSecrets, "push"), param(syncer.ParamConfigMaps, "ca")), east)
			n.gate(run, east, edit)
			n.Eventually(waits(run, east, syncer.ReasonSourceMissing, `"push"`), n.copied(east, run.Secret.Name))
			started := n.preStep(run, east).Status.StartTime

			n.CreateSources("push")
			n.Eventually(passed(run, east))
			n.Now(east.Holds(n.Namespace, "configmaps/ca", "secrets/push", "secrets/"+run.Secret.Name))
			status := n.preStep(run, east).Status
			got := map[string]string{}
			for _, result := range status.Results {
				got[result.Name] = result.Value
			}
			want := map[string]string{"cluster": east.Name, "git-auth-secret": run.Secret.Name, "secrets": run.Secret.Name + ",push", "configmaps": "ca"}
			if !maps.Equal(got, want) || started == nil || !status.StartTime.Equal(started) || status.CompletionTime == nil {
				t.Errorf("the pre-step ended as %+v, want the results %v and the start %v", status, want, started)
			}

			// What it asked for is still wanted.
			n.EditSecret(hub, "push", fixture.Rotate)
			n.Eventually(n.copied(east, "push"))
		})
	}
}

func TestPreStepTimesOutAndStaysFailed(t *testing.T) {
	n := newTenant(t, nil)
	run := n.sendBare(n.NewRun("build").AddPreStep(), east)
	n.Eventually(run.Told(syncer.ReasonSourceMissing))
	n.gate(run, east, timeout(2*time.Second))
	n.Eventually(failed(run, east, timedOut, run.Secret.Name, "Pipelines-as-Code makes it"), run.Told(timedOut, run.Secret.Name))

	verdict := n.keeps(run, east)
	n.Must(run.CreateSecret(n.Context()))
	n.Eventually(n.copied(east, run.Secret.Name))
	n.Consistently(verdict)
}

func TestPreStepWithoutATimeoutUsesTheSetting(t *testing.T) {
	n := newLoneTenant(t, nil)
	n.configure(map[string]string{"pre-step-timeout": "1s"})
	plain, inherited, endless := n.NewRun("plain"), n.NewRun("inherited"), n.NewRun("endless")
	inherited.PipelineRun.Spec.Timeouts = &tektonv1.TimeoutFields{Tasks: &metav1.Duration{Duration: time.Hour}}
	n.gate(n.sendBare(endless.AddPreStep(), east), east, timeout(0))
	n.gate(n.sendBare(plain.AddPreStep(), east), east)
	n.gate(n.sendBare(inherited.AddPreStep(), east), east, timeout(time.Hour))
	n.Eventually(failed(plain, east, timedOut, "1s"), failed(inherited, east, timedOut, "1s"))
	n.Consistently(undecided(endless, east))
}

func TestPreStepRetries(t *testing.T) {
	n := newTenant(t, nil)
	retries := func(count int) func(*tektonv1beta1.CustomRun) {
		return func(run *tektonv1beta1.CustomRun) { run.Spec.Retries = count }
	}
	spent, saved := n.sendBare(n.NewRun("spent").AddPreStep(), east), n.sendBare(n.NewRun("saved").AddPreStep(), east)
	n.gate(spent, east, timeout(time.Second), retries(2))
	n.gate(saved, east, timeout(2*time.Second), retries(200))
	n.Eventually(failed(spent, east, timedOut))
	attempts := n.preStep(spent, east).Status.RetriesStatus
	if len(attempts) != 2 || attempts[1].CompletionTime == nil || attempts[1].Conditions[0].Reason != string(timedOut) {
		t.Errorf("the earlier attempts are %+v, want two that timed out", attempts)
	}

	n.Eventually(func(context.Context) error {
		if len(n.preStep(saved, east).Status.RetriesStatus) == 0 {
			return fmt.Errorf("%s is on its first attempt", saved.Name)
		}
		return nil
	})
	n.Must(saved.CreateSecret(n.Context()))
	n.Eventually(passed(saved, east))
}

func TestPreStepIsCancelledUnlessItHasEnded(t *testing.T) {
	n := newTenant(t, nil)
	waiting, done := n.sendBare(n.NewRun("waiting").AddPreStep(), east), n.send(n.NewRun("done").AddPreStep(), east)
	n.gate(waiting, east, func(run *tektonv1beta1.CustomRun) { run.Spec.Retries = 3 })
	n.gate(done, east)
	n.Eventually(waits(waiting, east, syncer.ReasonSourceMissing), passed(done, east))
	verdict := n.keeps(done, east)
	n.Must(waiting.CancelPreStep(n.Context(), east), done.CancelPreStep(n.Context(), east))
	n.Eventually(failed(waiting, east, cancelled))
	n.Consistently(verdict)
}

func TestPreStepFailsAtOnceAndSaysWhy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		param  tektonv1.Param
		reason syncer.Reason
		words  []string
	}{
		"unknown param": {param("secret", "push"), syncer.ReasonInvalidRequest, []string{`"secret"`, "Did you mean secrets"}},
		"format verbs":  {param("%s%d%!", "push"), syncer.ReasonInvalidRequest, []string{`"%s%d%!" is not`}},
		"glob":          {param(syncer.ParamSecrets, "pu*"), syncer.ReasonInvalidRequest, []string{"pu*"}},
		"other Secret":  {param(syncer.ParamSecrets, "push"), syncer.ReasonNotAllowed, []string{`"push"`, `syncer.tekton.dev/allow-secrets: "push" on Repository "app"`}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, nil)
			n.CreateSources("push")
			run := n.send(n.NewRun("build").AddPreStep(c.param), east)
			n.gate(run, east)
			n.Eventually(failed(run, east, c.reason, c.words...), run.Told(c.reason, c.words...), east.Holds(n.Namespace, "secrets/"+run.Secret.Name))
		})
	}
}

func TestPreStepOfARunThatWasNotDispatched(t *testing.T) {
	n := newTenant(t, nil)
	for _, c := range []*rig.Cluster{hub, east} {
		run := c.NewRun(n.Namespace, "local").AddPreStep()
		run.PipelineRun.Spec.ManagedBy = nil
		n.Must(run.Create(n.Context()))
		n.gate(run, c)
		n.Eventually(preStepIs(run, c, corev1.ConditionTrue, syncer.ReasonNothingToDeliver, []string{"nothing to deliver"}))
	}
}

func TestPreStepOfARunThatNeedsNothing(t *testing.T) {
	n := newTenant(t, nil)
	run := n.NewRun("build").AddPreStep()
	delete(run.PipelineRun.Annotations, packeys.GitAuthSecret)
	run.PipelineRun.Spec.Workspaces = nil
	n.gate(n.sendBare(run, east), east)
	n.Eventually(preStepIs(run, east, corev1.ConditionTrue, syncer.ReasonNothingToDeliver, nil))
}

func TestOtherCustomTasksAreLeftAlone(t *testing.T) {
	n := newTenant(t, nil)
	run := n.send(n.NewRun("build").AddPreStep(), east)
	n.gate(run, east, func(run *tektonv1beta1.CustomRun) { run.Spec.CustomRef.APIVersion = "example.invalid/v1" })
	untouched := n.keeps(run, east)
	n.Eventually(n.copied(east, run.Secret.Name))
	n.Consistently(untouched, undecided(run, east))
}

func TestPreStepWaitsForTheResolvedPipeline(t *testing.T) {
	n := newTenant(t, annotations{syncer.AnnotationAllowSecrets: "push"})
	n.CreateSources("push")
	run := n.NewRun("build").AddPreStep()
	resolved := run.PipelineRun.Spec.PipelineSpec
	resolved.Tasks[1].TaskSpec.Steps[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "push"}}}}
	run.PipelineRun.Spec.PipelineSpec, run.PipelineRun.Spec.PipelineRef = nil, &tektonv1.PipelineRef{Name: "build"}
	n.gate(n.send(run, east), east)
	n.Eventually(waits(run, east, syncer.ReasonPipelineUnresolved), n.copied(east, run.Secret.Name))

	twin, err := run.On(n.Context(), east)
	n.Must(err)
	twin.Status.PipelineSpec = resolved
	_, err = east.Tekton.TektonV1().PipelineRuns(n.Namespace).UpdateStatus(n.Context(), twin, metav1.UpdateOptions{})
	n.Must(err)
	n.Eventually(passed(run, east))
	n.Now(n.copied(east, "push"))
}

func TestTwinWithNoHubWorkloadIsJudgedByItsOrigin(t *testing.T) {
	n := newTenant(t, nil)
	runs := map[string]*rig.Run{}
	for _, origin := range []string{hub.Origin, "far"} {
		run := n.NewRun(origin).AddPreStep()
		n.Must(run.Submit(n.Context()), run.CreateTwin(n.Context(), east, func(twin *tektonv1.PipelineRun) { twin.Labels[kueue.MultiKueueOriginLabel] = origin }))
		runs[origin] = run
	}
	// Its delivery shows that the twins, which came before, have been seen.
	marker := n.send(n.NewRun("marker"), east)
	n.Eventually(n.copied(east, marker.Secret.Name))
	for _, run := range runs {
		n.gate(run, east, timeout(time.Second))
	}
	n.Eventually(failed(runs[hub.Origin], east, timedOut, "has not placed"))
	n.Consistently(east.Holds(n.Namespace, "secrets/"+marker.Secret.Name), undecided(runs["far"], east))
}
