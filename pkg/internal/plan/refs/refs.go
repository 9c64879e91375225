// Package refs finds the Secrets, ConfigMaps and ServiceAccounts that a run names.
package refs

import (
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Ref is one object that a run names.
type Ref struct {
	object.ID
	// Where is the first place that needs it, such as "spec.workspaces[basic-auth].secret".
	Where string
	// Optional is true if every use is marked optional or is in a task guarded by `when`.
	// A guard does not cover the resolver of a task: Tekton resolves even those that it skips.
	Optional bool
}

// Unknown is a name that cannot be known before the run, such as a task's result.
type Unknown struct {
	Kind       object.Kind
	Where      string
	Expression string
	// Invalid is true if Expression is known after all, but no object can have it as its name.
	Invalid bool
}

// Found is all that can be learnt from a run's spec. It keeps no pointer into the run.
type Found struct {
	// Refs has each object once, sorted by ID. Every name is valid for its kind.
	// The account "default" is included when some task would run under it.
	Refs    []Ref
	Unknown []Unknown
	// Requests are the literal params of the run's pre-steps. The controller reads
	// those from the CustomRun instead; they serve where there is none.
	Requests   []Ref
	HasPreStep bool
	// Uninspected counts the tasks whose definition is not in the spec.
	Uninspected int
	// Needs names what a spoke must have that is never copied, such as `Task "lint"`.
	Needs []string
	// Unresolved is true for a pipelineRef whose resolved spec has not appeared.
	Unresolved bool
	// MentionsGitAuth is true if the name in the run's git-auth annotation stands
	// anywhere in its spec or resolved spec, if only as a param's value.
	MentionsGitAuth bool
	// TooLarge, if not empty, says which limit the spec is past. Refs is then incomplete.
	TooLarge string
}

// Find reads run.Spec and, for a pipelineRef, run.Status.PipelineSpec. It does not change the run.
func Find(run *pipelinev1.PipelineRun) Found {
	f := newFinder(run)
	f.walkRun()
	found := f.result()
	found.MentionsGitAuth = mentionsGitAuth(run, found.Refs)
	return found
}
