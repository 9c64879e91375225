package spoke

import (
	"cmp"
	"context"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Listener is told what changes on a spoke. Set its functions before Run; they must not block.
type Listener struct {
	Twin     func(*Twin)
	Workload func(*Workload)
	Check    func(name string)
	// Object is for a copy, or a name that is being watched.
	Object func(object.Key)
	// State is for any cache that becomes, or stops being, fit to trust.
	State func()
}

// Spoke is a Client and the caches that it fills.
type Spoke struct {
	*Client
	// Hub is the value of the hub label on our objects.
	Hub    string
	Listen Listener

	// Twins are indexed by their Workload's name.
	Twins     *informer.Informer[*pipelinev1.PipelineRun, Twin]
	Workloads *informer.Informer[*kueue.Workload, Workload]
	// Checks are the AdmissionChecks that name us as their controller.
	Checks   *informer.Informer[*kueue.AdmissionCheck, kueue.AdmissionCheck]
	PreSteps *PreSteps

	// copies are indexed by their owners' UIDs.
	copies map[object.Kind]*informer.Informer[informer.Object, object.Object]
}

// New makes a Spoke, which knows nothing until Run is called.
func New(client *Client, hub string) *Spoke {
	s := &Spoke{Client: client, Hub: hub, copies: map[object.Kind]*informer.Informer[informer.Object, object.Object]{}}
	state := func() { s.Listen.State() }
	s.Twins = informer.New(informer.Options[*pipelinev1.PipelineRun, Twin]{
		Source:       informer.From(client.tekton.PipelineRuns("")).Labelled(kueue.MultiKueueOriginLabel),
		Trim:         TwinOf,
		Index:        func(t *Twin) []string { return []string{t.Workload} },
		Changed:      tellBoth(&s.Listen.Twin),
		StateChanged: state,
	})
	s.Workloads = informer.New(informer.Options[*kueue.Workload, Workload]{
		Source: informer.From(client.kueue.Workloads("")), Trim: WorkloadOf, Changed: tellBoth(&s.Listen.Workload), StateChanged: state,
	})
	s.Checks = informer.New(informer.Options[*kueue.AdmissionCheck, kueue.AdmissionCheck]{
		Source: informer.From(client.kueue.AdmissionChecks()),
		Trim: func(check *kueue.AdmissionCheck) *kueue.AdmissionCheck {
			if check.Spec.ControllerName != syncer.HoldControllerName {
				return nil
			}
			return check
		},
		Changed:      func(key types.NamespacedName, _, _ *kueue.AdmissionCheck) { s.Listen.Check(key.Name) },
		StateChanged: state,
	})
	s.PreSteps = NewPreSteps(client.Name, client.customRuns, state)
	for _, kind := range object.Kinds {
		s.copies[kind] = s.objectMirror(kind, client.source(kind, "").Labelled(syncer.LabelHub+"="+hub), state)
	}
	return s
}

// tellBoth tells of an object as it was and as it is, since an edit may have moved it to another run.
func tellBoth[T any](listen *func(*T)) func(types.NamespacedName, *T, *T) {
	return func(_ types.NamespacedName, before, after *T) {
		for _, value := range []*T{before, after} {
			if value != nil {
				(*listen)(value)
			}
		}
	}
}

// Run watches the spoke until the context ends.
func (s *Spoke) Run(ctx context.Context) {
	parts := []func(context.Context){s.Twins.Run, s.Workloads.Run, s.Checks.Run, s.PreSteps.Run}
	for _, copies := range s.copies {
		parts = append(parts, copies.Run)
	}
	routine.All(ctx, parts...)
}

// Err is nil while we know which runs the spoke has, and otherwise a message.Message.
// The other caches may be forbidden without stopping all delivery.
func (s *Spoke) Err() error {
	if err := s.Twins.Err(); err != nil {
		return ClassifyError(s.Name, "watch", "pipelineruns", "", err)
	}
	return ClassifyError(s.Name, "watch", "workloads", "", s.Workloads.Err())
}

// Serving is nil while git-auth can be delivered, and otherwise a message.Message.
func (s *Spoke) Serving() error {
	return cmp.Or(s.Err(), ClassifyError(s.Name, "watch", "secrets", "", s.copies[object.Secret].Err()))
}

// Whole is nil while every cache can be trusted, and otherwise a message.Message.
func (s *Spoke) Whole() error {
	return cmp.Or(s.Serving(),
		ClassifyError(s.Name, "watch", "customruns", "", s.PreSteps.Err()),
		ClassifyError(s.Name, "watch", "admissionchecks", "", s.Checks.Err()),
		ClassifyError(s.Name, "watch", "configmaps", "", s.copies[object.ConfigMap].Err()),
		ClassifyError(s.Name, "watch", "serviceaccounts", "", s.copies[object.ServiceAccount].Err()))
}

// Alive reports whether the caches hold the owner.
func (s *Spoke) Alive(namespace string, owner metav1.OwnerReference) bool {
	switch owner.Kind {
	case pipeline.PipelineRunControllerName:
		twin := s.Twins.Get(namespace, owner.Name)
		return twin != nil && twin.UID == owner.UID
	case KindWorkload:
		workload := s.Workloads.Get(namespace, owner.Name)
		return workload != nil && workload.UID == owner.UID
	default:
		return false
	}
}
