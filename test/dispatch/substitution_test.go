package dispatch_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-syncer/tekton-syncer/pkg/cli"
	"github.com/tekton-syncer/tekton-syncer/test/catalog"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// author writes a run in which each part of a Secret's name reaches its field by a route drawn at random.
// It does not know what the names come to: Tekton says.
type author struct {
	*rand.Rand
	run      *tektonv1.PipelineRun
	pipeline *tektonv1.PipelineSpec
	// definitions are the Pipeline, Tasks and StepActions that the run names.
	definitions []catalog.Definition
	serial      int
}

func pick[T any](a *author, choices ...T) T { return choices[a.IntN(len(choices))] }

func (a *author) word(prefix string) string {
	a.serial++
	return fmt.Sprint(prefix, a.serial)
}

// shape is a param's name and type.
type shape struct {
	name string
	kind tektonv1.ParamType
}

func (a *author) shape() shape {
	return shape{a.word("p"), pick(a, tektonv1.ParamTypeString, tektonv1.ParamTypeString, tektonv1.ParamTypeArray, tektonv1.ParamTypeObject)}
}

func (s shape) holding(text string) tektonv1.Param {
	value := tektonv1.NewStructuredValues(text)
	switch s.kind {
	case tektonv1.ParamTypeArray:
		value = tektonv1.NewStructuredValues("other", text)
	case tektonv1.ParamTypeObject:
		value = tektonv1.NewObject(map[string]string{"k": text})
	default:
	}
	return tektonv1.Param{Name: s.name, Value: *value}
}

func (s shape) declare(in *tektonv1.ParamSpecs, byDefault string) {
	spec := tektonv1.ParamSpec{Name: s.name, Type: s.kind, Default: new(s.holding(byDefault).Value)}
	if s.kind == tektonv1.ParamTypeObject {
		spec.Properties = map[string]tektonv1.PropertySpec{"k": {Type: tektonv1.ParamTypeString}}
	}
	*in = append(*in, spec)
}

// read gives an expression for the text that the param holds.
func (a *author) read(s shape) string {
	spelt := fmt.Sprintf(pick(a, "params.%s", "params[%q]", "params['%s']"), s.name)
	switch s.kind {
	case tektonv1.ParamTypeArray:
		return "$(params." + s.name + "[1])"
	case tektonv1.ParamTypeObject:
		return "$(params." + s.name + ".k)"
	default:
		return "$(" + spelt + ")"
	}
}

// chain declares a string whose default is made of another's. That other may be given a value too.
func (a *author) chain(declared *tektonv1.ParamSpecs, given *tektonv1.Params) string {
	first, second := shape{a.word("p"), tektonv1.ParamTypeString}, shape{a.word("p"), tektonv1.ParamTypeString}
	first.declare(declared, a.word("d"))
	second.declare(declared, "$(params."+first.name+")x")
	if a.IntN(2) == 0 {
		*given = append(*given, first.holding(a.word("g")))
	}
	return a.read(second)
}

// ofPipeline declares one of the pipeline's params, which the run may give.
func (a *author) ofPipeline(s shape) string {
	if s.declare(&a.pipeline.Params, a.word("d")); a.IntN(2) == 0 {
		a.run.Spec.Params = append(a.run.Spec.Params, s.holding(a.word("r")))
	}
	return a.read(s)
}

// inPipeline gives an expression for a pipeline's task.
func (a *author) inPipeline() string {
	switch a.IntN(6) {
	case 0:
		return a.word("l")
	case 1:
		return pick(a, "$(context.pipelineRun.name)", "$(context.pipeline.name)", "$(context.pipelineRun.namespace)")
	case 2:
		return a.chain(&a.pipeline.Params, &a.run.Spec.Params)
	default:
		return a.ofPipeline(a.shape())
	}
}

// inTask gives an expression for a task's spec.
func (a *author) inTask(use *tektonv1.PipelineTask, spec *tektonv1.TaskSpec) string {
	s := a.shape()
	switch route := a.IntN(9); {
	case route == 0:
		return a.chain(&spec.Params, &use.Params)
	case route == 1 && use.TaskRef == nil:
		return a.ofPipeline(s)
	case route == 1:
		return pick(a, "$(context.task.name)", "$(context.taskRun.namespace)")
	case route == 2:
		// The pipeline has a param of the same name, and does not pass it.
		a.ofPipeline(s)
	case route == 3:
		a.ofPipeline(s)
		use.Params = append(use.Params, s.holding(a.word("g")))
	case route == 4 && s.kind != tektonv1.ParamTypeString:
		whole := shape{a.word("p"), s.kind}
		a.ofPipeline(whole)
		use.Params = append(use.Params, tektonv1.Param{Name: s.name, Value: *tektonv1.NewStructuredValues("$(params." + whole.name + "[*])")})
	case route == 5 && use.Matrix == nil && a.IntN(3) == 0:
		s.kind = tektonv1.ParamTypeString
		use.Matrix = &tektonv1.Matrix{Params: tektonv1.Params{{Name: s.name, Value: *tektonv1.NewStructuredValues(a.word("m"), a.inPipeline())}}}
	case route == 6:
	default:
		use.Params = append(use.Params, s.holding(a.inPipeline()))
	}
	s.declare(&spec.Params, a.word("d"))
	return a.read(s)
}

func (a *author) variable(name string) corev1.EnvVar {
	ref := &corev1.SecretKeySelector{Key: "k"}
	ref.Name = a.word("s") + "-" + name
	return corev1.EnvVar{Name: a.word("V"), ValueFrom: &corev1.EnvVarSource{SecretKeyRef: ref}}
}

func (a *author) action(use *tektonv1.PipelineTask, spec *tektonv1.TaskSpec) tektonv1.Step {
	action := &tektonv1beta1.StepAction{Spec: tektonv1beta1.StepActionSpec{Image: "localhost/shell", Script: "true"}}
	action.APIVersion, action.Kind, action.Name = "tekton.dev/v1beta1", "StepAction", a.word("action")
	step := tektonv1.Step{Name: action.Name, Ref: &tektonv1.Ref{Name: action.Name}}
	for range 4 {
		var name string
		if s, route := a.shape(), a.IntN(4); route == 0 {
			name = a.chain(&action.Spec.Params, &step.Params)
		} else if s.declare(&action.Spec.Params, a.word("d")); route == 1 {
			name = a.read(s)
		} else {
			name, step.Params = a.read(s), append(step.Params, s.holding(a.inTask(use, spec)))
		}
		action.Spec.Env = append(action.Spec.Env, a.variable(name))
	}
	a.definitions = append(a.definitions, action)
	return step
}

func (a *author) task(byName bool) tektonv1.PipelineTask {
	use := rig.Task(a.word("task"))
	spec := &use.TaskSpec.TaskSpec
	if byName {
		task := catalog.Task(a.word("named"), *spec)
		use.TaskRef, use.TaskSpec, spec = &tektonv1.TaskRef{Name: task.Name}, nil, &task.Spec
		a.definitions = append(a.definitions, task)
	}
	for range 8 {
		secret := &corev1.SecretVolumeSource{SecretName: a.word("s") + "-" + a.inTask(&use, spec) + "-" + a.inTask(&use, spec)}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: a.word("v"), VolumeSource: corev1.VolumeSource{Secret: secret}})
		spec.Steps[0].Env = append(spec.Steps[0].Env, a.variable(a.inTask(&use, spec)))
	}
	step := a.action(&use, spec)
	spec.Steps = append(spec.Steps, step)
	return use
}

func generate(seed int, namespace string) (*tektonv1.PipelineRun, []catalog.Definition) {
	run, pipeline := &tektonv1.PipelineRun{}, &tektonv1.Pipeline{}
	run.APIVersion, run.Kind, run.Name, run.Namespace = "tekton.dev/v1", "PipelineRun", fmt.Sprint("seed-", seed), namespace
	pipeline.APIVersion, pipeline.Kind, pipeline.Name = run.APIVersion, "Pipeline", fmt.Sprint("pipeline-", seed)
	a := &author{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), run: run, pipeline: &pipeline.Spec, serial: 1000 * seed} //nolint:gosec // It is small.
	if seed%2 == 0 {
		run.Spec.PipelineSpec = &pipeline.Spec
	} else {
		run.Spec.PipelineRef, a.definitions = &tektonv1.PipelineRef{Name: pipeline.Name}, []catalog.Definition{pipeline}
	}
	for _, byName := range []bool{true, false, true} {
		task := a.task(byName)
		pipeline.Spec.Tasks = append(pipeline.Spec.Tasks, task)
	}
	return run, a.definitions
}

// secretsInFiles asks `explain -f`, which follows params with the controller's code.
func (n tenant) secretsInFiles(files string) sets.Set[string] {
	n.Helper()
	var output strings.Builder
	cli.Run(n.Context(), strings.Fields("explain -o json -f -"), strings.NewReader(files), &output, &output)
	var report struct {
		Runs []struct {
			Objects []struct{ Kind, Name string }
		}
	}
	if err := json.Unmarshal([]byte(output.String()), &report); err != nil {
		n.Fatalf("%v: %s", err, &output)
	}
	secrets := sets.New[string]()
	for _, o := range report.Runs[0].Objects {
		if o.Kind == "Secret" {
			secrets.Insert(o.Name)
		}
	}
	return secrets
}

func secretsInPods(pods []corev1.Pod) sets.Set[string] {
	secrets := sets.New[string]()
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.Secret != nil {
				secrets.Insert(volume.Secret.SecretName)
			}
		}
		for _, container := range pod.Spec.Containers {
			for _, variable := range container.Env {
				if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
					secrets.Insert(from.SecretKeyRef.Name)
				}
			}
		}
	}
	return secrets
}

// Each generated pipeline runs on a spoke's real Tekton, and its pods have to name just the Secrets that we foresee.
func TestSubstitutionAgreesWithTekton(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), clusters.Spokes[0]
	n := newTenant(t)
	compared := 0
	for seed := range fixture.Number(t, "SOAK_PIPELINES", 2) {
		generated, definitions := generate(seed, n.Namespace)
		var files strings.Builder
		for _, o := range append(definitions, generated) {
			text, err := json.Marshal(o)
			n.Must(err)
			fmt.Fprintf(&files, "---\n%s\n", text)
		}
		n.Apply(cluster, files.String())
		run := cluster.NewRun(n.Namespace, generated.Name)
		ended, err := run.AwaitDone(ctx, fixture.Patience)
		n.Must(err)
		if !ended.IsSuccessful() {
			taskRuns, _ := run.TaskRunsOn(ctx, cluster)
			for _, taskRun := range taskRuns {
				t.Log(taskRun.Name, taskRun.Status.Conditions)
			}
			t.Fatalf("seed %d: Tekton does not run it: %v", seed, ended.Status.Conditions)
		}
		pods, err := cluster.Kube.CoreV1().Pods(n.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "tekton.dev/pipelineRun=" + run.Name})
		n.Must(err)
		want := sets.List(secretsInPods(pods.Items))
		if diff := cmp.Diff(want, sets.List(n.secretsInFiles(files.String()))); diff != "" || len(want) < 60 {
			t.Fatalf("seed %d, with %d names (-Tekton +ours):\n%s\n%s", seed, len(want), diff, &files)
		}
		compared += len(want)
	}
	t.Logf("%d names agree", compared)
}
