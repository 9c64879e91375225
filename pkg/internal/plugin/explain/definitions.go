package explain

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/manifest"
)

const (
	// maxInlined is the most that Pipelines and Tasks may come to, each counted once for every use.
	maxInlined = 512 << 20
	// entrySize is what an annotation's entry counts for, since it may cost opening a file.
	entrySize = 1 << 10
)

// definitions finds the Pipeline and Tasks of one run in the files.
type definitions struct {
	*fileHub
	out *Run
	pr  *pipelinev1.PipelineRun
	// root is the top of the run's git repository, or "" if that is not known.
	root string

	// written is the pipeline as its author wrote it. Other runs may share it.
	written *pipelinev1.PipelineSpec
	// absent are those that Pipelines-as-Code needs and the files lack. fetches is true if an annotation may give them.
	absent  sets.Set[string]
	fetches bool
	// standIns are those in the files that were taken for what Tekton will fetch.
	standIns sets.Set[string]
}

func definitionKind(document *manifest.Document) string {
	switch document.Object.(type) {
	case *pipelinev1.Pipeline:
		return "Pipeline"
	case *pipelinev1.Task:
		return "Task"
	default:
		return ""
	}
}

// take gives the preferred document's object, or else the one of that name, or nil. It counts the use.
func take[T any](d *definitions, preferred *manifest.Document, name string) *T {
	document := cmp.Or(preferred, d.byName[documentKey{reflect.TypeFor[*T](), name}])
	if document == nil {
		return nil
	}
	d.used.Insert(keyOf(document.Object))
	d.inlined += document.Size
	return any(document.Object).(*T)
}

// atPath finds a document by the path of its file in some repository.
func atPath[T any](d *definitions, file string) *manifest.Document {
	return d.byPath[documentKey{reflect.TypeFor[*T](), path.Clean(strings.TrimLeft(file, "/"))}]
}

func (d *definitions) checkSize() error {
	if d.inlined <= maxInlined {
		return nil
	}
	return fmt.Errorf("with their Pipelines and Tasks written in, the runs pass the limit of %d MiB: give fewer at once",
		maxInlined>>20)
}

// standIn finds what the files have for a reference that Tekton follows. A resolver's params give a name or a path.
func standIn[T any](d *definitions, name string, ref pipelinev1.ResolverRef) *T {
	var byPath *manifest.Document
	for _, param := range ref.Params {
		switch value := param.Value.StringVal; {
		case param.Name == "name":
			name = value
		case param.Name == "pathInRepo", param.Name == "url" && ref.Resolver == "http":
			byPath = atPath[T](d, value)
			name = strings.TrimSuffix(path.Base(value), path.Ext(value))
		}
	}
	found := take[T](d, byPath, name)
	if found != nil && ref.Resolver != "" {
		d.standIns.Insert(reflect.TypeFor[T]().Name() + " " + message.Quote(name))
	}
	return found
}

// taskFinder gives the Task that a pipeline task refers to, or nil. It may replace fields of the pipeline task.
type taskFinder func(*pipelinev1.PipelineTask) *pipelinev1.Task

// inline gives a pipeline with the Tasks that find gives in place of their references, and reports whether there
// were any. It copies no more than it changes.
func inline(spec *pipelinev1.PipelineSpec, find taskFinder) (*pipelinev1.PipelineSpec, bool) {
	if spec == nil {
		return nil, false
	}
	inlined, changed := *spec, false
	embedded := map[*pipelinev1.Task]*pipelinev1.EmbeddedTask{}
	for _, tasks := range []*[]pipelinev1.PipelineTask{&inlined.Tasks, &inlined.Finally} {
		if !slices.ContainsFunc(*tasks, func(task pipelinev1.PipelineTask) bool { return task.TaskRef != nil }) {
			continue
		}
		*tasks = slices.Clone(*tasks)
		for i := range *tasks {
			task := &(*tasks)[i]
			if found := find(task); found != nil {
				if embedded[found] == nil {
					embedded[found] = &pipelinev1.EmbeddedTask{TaskSpec: found.Spec}
				}
				task.TaskRef, task.TaskSpec, changed = nil, embedded[found], true
			}
		}
	}
	return &inlined, changed
}

// standInTask is for a Task that Tekton fetches. Unlike an inline one it does not see the pipeline's params, so its
// defaults are passed to it.
func (d *definitions) standInTask(task *pipelinev1.PipelineTask) *pipelinev1.Task {
	ref := task.TaskRef
	if ref == nil || ref.Resolver == "" && !isInlined(ref) {
		return nil
	}
	found := standIn[pipelinev1.Task](d, ref.Name, ref.ResolverRef)
	if found == nil || d.checkSize() != nil {
		return nil
	}
	passed := task.Params.ExtractNames().Union(task.Matrix.GetAllParams().ExtractNames())
	task.Params = slices.Clip(task.Params)
	for _, param := range found.Spec.Params {
		if param.Default != nil && !passed.Has(param.Name) {
			task.Params = append(task.Params, pipelinev1.Param{Name: param.Name, Value: *param.Default})
		}
	}
	return found
}

// inspect reads the run as the hub would, and adds what the files' definitions name.
func (d *definitions) inspect() (*plan.Run, error) {
	pr := d.pr
	if ref := pr.Spec.PipelineRef; ref != nil && pr.Spec.PipelineSpec == nil {
		if pipeline := standIn[pipelinev1.Pipeline](d, ref.Name, ref.ResolverRef); pipeline != nil {
			pr.Status.PipelineSpec, d.written = &pipeline.Spec, &pipeline.Spec
		}
	}
	opened, changed := inline(cmp.Or(pr.Spec.PipelineSpec, pr.Status.PipelineSpec), d.standInTask)
	if err := d.checkSize(); err != nil {
		return nil, err
	}
	run := plan.RunOf(pr)
	found := cmp.Or(run.Resolved, &run.Spec)
	if changed {
		// The references count too, for the Secrets of their resolvers.
		if pr.Spec.PipelineSpec != nil {
			pr.Spec.PipelineSpec = opened
		}
		pr.Status.PipelineSpec = opened
		merge(found, refs.Find(pr))
	}
	found.Needs = slices.DeleteFunc(found.Needs, d.absent.Has)
	d.report(found.Unresolved)
	return run, nil
}

func merge(into *refs.Found, opened refs.Found) {
	into.Refs = append(into.Refs, opened.Refs...)
	known := sets.New(into.Unknown...)
	into.Unknown = append(into.Unknown, slices.DeleteFunc(opened.Unknown, known.Has)...)
	into.Needs = sets.List(sets.New(into.Needs...).Insert(opened.Needs...))
	into.Uninspected, into.TooLarge = opened.Uninspected, cmp.Or(into.TooLarge, opened.TooLarge)
}

func (d *definitions) report(unresolved bool) {
	if unresolved {
		d.out.add(finding.Unchecked, syncer.ReasonNotInspected,
			"The whole pipeline was not seen, since the run only refers to it. Its tasks may need more than is listed.",
			"Add the Pipeline's file with -f.")
	}
	if len(d.absent) > 0 {
		text := "Pipelines-as-Code will put these into the run, and the files lack them: " +
			message.Shorten(message.Enumerate(sets.List(d.absent)), maxQuoted) + "."
		if !d.fetches {
			text += " No annotation can give them, so it starts no run unless they are in .tekton."
		}
		d.out.add(finding.Warning, syncer.ReasonNotInspected, text, "To have them inspected, add their files with -f.")
	}
	if len(d.standIns) > 0 {
		d.out.add(finding.OK, "", "These were taken to be what their resolvers give: "+
			message.Enumerate(sets.List(d.standIns))+".", "")
	}
}
