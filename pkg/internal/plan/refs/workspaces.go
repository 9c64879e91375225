package refs

import (
	"slices"
	"strings"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
)

// workspaces are a run's bindings that name objects. Which tasks take one decides whether
// its objects are optional, and which params can still reach their names.
type workspaces struct {
	inOrder []*workspace
	byName  map[string]*workspace
}

type workspace struct {
	uses  uses
	taken bool
}

func (ws *workspaces) bind(name string, us uses) {
	if len(us) > 0 {
		w := &workspace{uses: us}
		ws.inOrder = append(ws.inOrder, w)
		put(&ws.byName, name, w)
	}
}

func (ws *workspaces) take(name string) uses {
	w := ws.byName[name]
	if w == nil {
		return nil
	}
	w.taken = true
	return w.uses
}

func (ws *workspaces) untaken() uses {
	var us uses
	for _, w := range ws.inOrder {
		if !w.taken {
			us = append(us, w.uses...)
		}
	}
	return us
}

// propagatedTo names the workspaces that an inline task gets just by mentioning them.
func (ws *workspaces) propagatedTo(task *pipelinev1.TaskSpec) []string {
	if len(ws.byName) == 0 {
		return nil
	}
	var names []string
	scan := func(env []corev1.EnvVar, texts ...string) {
		for i := range env {
			texts = append(texts, env[i].Value)
		}
		for _, text := range texts {
			for variable := range variables(text) {
				if rest, ok := strings.CutPrefix(variable, "workspaces."); ok {
					name, _, _ := strings.Cut(rest, ".")
					names = append(names, name)
				}
			}
		}
	}
	for i := range task.Steps {
		step := &task.Steps[i]
		scan(step.Env, slices.Concat(step.Command, step.Args, []string{step.Script, step.WorkingDir})...)
	}
	for i := range task.Sidecars {
		sidecar := &task.Sidecars[i]
		scan(sidecar.Env, slices.Concat(sidecar.Command, sidecar.Args, []string{sidecar.Script, sidecar.WorkingDir})...)
	}
	if template := task.StepTemplate; template != nil {
		scan(template.Env, slices.Concat(template.Command, template.Args, []string{template.WorkingDir})...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
