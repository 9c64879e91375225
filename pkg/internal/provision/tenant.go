package provision

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// Tenant is a hub namespace, as far as spokes are made after it.
type Tenant struct {
	Name string
	// Namespace is nil once it is gone or being deleted.
	Namespace *Fixture
	// Fixtures are in the order of Contents. Of RoleBindings it has only those whose ClusterRole the settings name.
	Fixtures []*Fixture
	// Spokes gives, for the name of each LocalQueue, where MultiKueue may send its runs.
	Spokes map[string][]string
	Basis  Basis
}

// Queues gives the LocalQueues that lead to a spoke.
func (t Tenant) Queues(spoke string) []*Fixture {
	return slices.DeleteFunc(slices.Clone(t.Fixtures), func(f *Fixture) bool {
		return f.Kind != LocalQueue || !slices.Contains(t.Spokes[f.Name], spoke)
	})
}

// Furnishings gives what a namespace of our making gets beside its LocalQueues, and
// says what was left out.
func (t Tenant) Furnishings() (fixtures []*Fixture, notes []message.Message) {
	for _, f := range t.Fixtures {
		switch f.Kind {
		case LocalQueue:
		case RoleBinding:
			binding, omitted := *f, []string(nil)
			binding.Spec.Subjects = nil
			for _, subject := range f.Spec.Subjects {
				if t.mayBind(subject) {
					binding.Spec.Subjects = append(binding.Spec.Subjects, subject)
				} else {
					omitted = append(omitted, subject.Kind+" "+message.Quote(strings.TrimPrefix(subject.Namespace+"/"+subject.Name, "/")))
				}
			}
			if len(omitted) > 0 {
				notes = append(notes, message.New(syncer.ReasonSubjectOmitted,
					"%s goes to the spokes without %s, which would be someone else there.", f, message.Enumerate(omitted)).
					WithFix("Bind such subjects on the spoke itself."))
			}
			if len(binding.Spec.Subjects) > 0 {
				fixtures = append(fixtures, &binding)
			}
		default:
			fixtures = append(fixtures, f)
		}
	}
	return fixtures, notes
}

// mayBind is false for the subjects that each cluster defines for itself, such as
// system:authenticated or another namespace's account. The tenant's own accounts pass.
func (t Tenant) mayBind(subject rbacv1.Subject) bool {
	switch {
	case subject.Kind == rbacv1.ServiceAccountKind:
		return subject.Namespace == "" || subject.Namespace == t.Name
	case !strings.HasPrefix(subject.Name, "system:"):
		return true
	case subject.Kind == rbacv1.GroupKind:
		return subject.Name == serviceaccount.MakeNamespaceGroupName(t.Name)
	default:
		namespace, _, err := serviceaccount.SplitUsername(subject.Name)
		return err == nil && namespace == t.Name
	}
}
