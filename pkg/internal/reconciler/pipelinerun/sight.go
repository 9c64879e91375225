package pipelinerun

import (
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/customrun"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/hold"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// sight is what the caches show of one run. Any part may be missing.
type sight struct {
	key      types.NamespacedName
	workload *hub.Workload
	run      *plan.Run
	// placed is true if the hub says that this spoke runs it.
	placed bool

	// twin has the hub run's name. Its family is every PipelineRun that names the Workload.
	twin     *spoke.Twin
	family   []*spoke.Twin
	onSpoke  *spoke.Workload
	checks   hold.Checks
	preSteps []preStep
}

type preStep struct {
	*pipelinev1beta1.CustomRun
	owner *spoke.Twin
	// genuine is true if its PipelineRun is the twin, or descends from it.
	genuine bool
}

func (r *Reconciler) look(key types.NamespacedName) sight {
	s := sight{
		key: key, workload: r.Hub.Workloads.Get(key.Namespace, key.Name),
		family: r.Spoke.Twins.ByIndex(key.Namespace, key.Name), onSpoke: r.Spoke.Workloads.Get(key.Namespace, key.Name),
	}
	s.run, s.placed, s.checks = r.Hub.RunOf(s.workload), s.workload.PlacedOn(r.Spoke.Name), r.Hold.ChecksOn(s.onSpoke)
	parents := map[string]string{}
	for _, twin := range s.family {
		if parents[twin.Name] = twin.Parent; s.workload != nil && twin.Name == s.workload.Run {
			s.twin = twin
		}
	}
	for _, twin := range s.family {
		genuine := false
		for name, hops := twin.Name, 0; s.twin != nil && !genuine && hops < len(s.family); name, hops = parents[name], hops+1 {
			genuine = name == s.twin.Name
		}
		for _, run := range r.Spoke.PreSteps.OwnedBy(key.Namespace, twin.Name) {
			if spoke.RunOwner(run).UID == twin.UID {
				s.preSteps = append(s.preSteps, preStep{CustomRun: run, owner: twin, genuine: genuine})
			}
		}
	}
	return s
}

// running reports whether the twin is there and can own a copy.
func (s sight) running() bool { return s.twin != nil && !s.twin.Done && !s.twin.Deleting }

// owners are what stands for the run on the spoke.
func (s sight) owners() []metav1.OwnerReference {
	var owners []metav1.OwnerReference
	if s.twin != nil {
		owners = append(owners, s.twin.Owner())
	}
	if s.onSpoke != nil {
		owners = append(owners, s.onSpoke.Owner())
	}
	return owners
}

// requests are the params of the run's pre-steps. One whose params cannot be read asks for nothing, and fails.
func (s sight) requests() []refs.Ref {
	var requests []refs.Ref
	for _, p := range s.preSteps {
		if own, err := customrun.Requests(p.CustomRun); err == nil && p.genuine {
			requests = append(requests, own...)
		}
	}
	return requests
}
