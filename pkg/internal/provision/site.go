package provision

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

// Site is a tenant's namespace on one spoke.
type Site struct {
	// Hub is the value of the hub label on our objects.
	Hub  string
	Name string
	// Namespace is nil if the spoke lacks it.
	Namespace *Fixture
	// Fixtures has every LocalQueue, and of the other kinds those that have our hub label.
	Fixtures []*Fixture
}

// Verb is what a Step does. The audit log uses the same words.
type Verb string

// The verbs.
const (
	Create   Verb = "create"
	Update   Verb = "update"
	Recreate Verb = "recreate"
	Withdraw Verb = "withdraw"
)

// Step is one change to a spoke. Old is nil for Create, and New for Withdraw.
type Step struct {
	Verb     Verb
	Old, New *Fixture
}

// Target is the fixture that the step is about.
func (s Step) Target() *Fixture {
	if s.New != nil {
		return s.New
	}
	return s.Old
}

// Ours reports whether we made the namespace.
func (s Site) Ours() bool { return s.Namespace.MadeBy(s.Hub) }

// Get finds a fixture, whoever made it.
func (s Site) Get(kind Kind, name string) *Fixture {
	if i := slices.IndexFunc(s.Fixtures, func(f *Fixture) bool { return f.Kind == kind && f.Name == name }); i >= 0 {
		return s.Fixtures[i]
	}
	return nil
}

// Made gives the fixtures of those kinds that we made, and that are not being deleted.
func (s Site) Made(kinds ...Kind) []*Fixture {
	return slices.DeleteFunc(slices.Clone(s.Fixtures), func(f *Fixture) bool {
		return !f.MadeBy(s.Hub) || f.DeletionTimestamp != nil || !slices.Contains(kinds, f.Kind)
	})
}

// bearers are the fixtures that record the claims: the namespace if we made it, since
// a tenant cannot edit that, and otherwise our LocalQueues.
func (s Site) bearers() []*Fixture {
	if s.Ours() {
		return []*Fixture{s.Namespace}
	}
	return s.Made(LocalQueue)
}

// Claims reads the record. There is none where we made neither the namespace nor a LocalQueue.
func (s Site) Claims() (claims Claims, recorded bool) {
	for _, bearer := range s.bearers() {
		stored := ParseClaims(bearer.Annotations[syncer.AnnotationClaims])
		if !recorded {
			claims, recorded = Claims{Holders: map[Holder]Claim{}, Queues: stored.Queues}, true
		}
		// They differ if we were stopped between two writes. The reading that keeps things longest holds.
		for holder, claim := range stored.Holders {
			if seen, twice := claims.Holders[holder]; !twice || claim.Left.IsZero() || !seen.Left.IsZero() && claim.Left.After(seen.Left) {
				claims.Holders[holder] = claim
			}
		}
	}
	return claims, recorded
}

// Record gives the steps that store the claims.
func (s Site) Record(claims Claims) []Step {
	var steps []Step
	text := claims.String()
	for _, bearer := range s.bearers() {
		if bearer.Annotations[syncer.AnnotationClaims] != text {
			next := bearer.clone()
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, syncer.AnnotationClaims, text)
			steps = append(steps, Step{Update, bearer, next})
		}
	}
	return steps
}

func (f *Fixture) clone() *Fixture {
	next := *f
	next.Labels, next.Annotations = maps.Clone(f.Labels), maps.Clone(f.Annotations)
	return &next
}

// made gives a new fixture, with none of the source's labels or annotations: some
// controller on the spoke may act on one.
func (s Site) made(kind Kind, name string, spec Spec, claims Claims) *Fixture {
	f := &Fixture{Kind: kind, Spec: spec}
	f.Name, f.Labels = name, map[string]string{syncer.LabelHub: s.Hub, syncer.LabelProvisioned: "true"}
	if kind != Namespace {
		f.Namespace = s.Name
	}
	if kind == Namespace || kind == LocalQueue && !s.Ours() {
		f.Annotations = map[string]string{syncer.AnnotationClaims: claims.String()}
	}
	return f
}

// Found gives the step, if any, that makes the namespace, or has ours follow the
// hub's labels of those keys. One that someone else made is left as it is.
func (s Site) Found(source *Fixture, keys []string, claims Claims) []Step {
	var next *Fixture
	switch {
	case s.Namespace == nil:
		next = s.made(Namespace, s.Name, Spec{}, claims)
	case s.Ours():
		next = s.Namespace.clone()
	default:
		return nil
	}
	// Ours say who made it, and the API server sets the name's.
	copyable := func(key string) bool {
		return !strings.HasPrefix(key, syncer.GroupName+"/") && key != "kubernetes.io/metadata.name"
	}
	for key := range strings.SplitSeq(next.Annotations[syncer.AnnotationCopiedLabels], ",") {
		if copyable(key) {
			delete(next.Labels, key)
		}
	}
	delete(next.Annotations, syncer.AnnotationCopiedLabels)
	var copied []string
	for _, key := range keys {
		if value, set := source.Labels[key]; set && copyable(key) {
			next.Labels[key], copied = value, append(copied, key)
		}
	}
	if len(copied) > 0 {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, syncer.AnnotationCopiedLabels, strings.Join(copied, ","))
	}
	switch {
	case s.Namespace == nil:
		return []Step{{Create, nil, next}}
	case maps.Equal(next.Labels, s.Namespace.Labels) && maps.Equal(next.Annotations, s.Namespace.Annotations):
		return nil
	default:
		return []Step{{Update, s.Namespace, next}}
	}
}

// Follow gives the steps that make or mend a fixture for each source. One of the
// same name that someone else made is left as it is.
func (s Site) Follow(sources []*Fixture, claims Claims) []Step {
	var steps []Step
	for _, source := range sources {
		switch old := s.Get(source.Kind, source.Name); {
		case old == nil:
			steps = append(steps, Step{Create, nil, s.made(source.Kind, source.Name, source.Spec, claims)})
		case !old.MadeBy(s.Hub), old.DeletionTimestamp != nil, old.Spec.equal(source.Spec):
		case old.Spec.fixed().equal(source.Spec.fixed()):
			next := old.clone()
			next.Spec = source.Spec
			steps = append(steps, Step{Update, old, next})
		default:
			steps = append(steps, Step{Recreate, old, s.made(source.Kind, source.Name, source.Spec, claims)})
		}
	}
	return steps
}

// Surplus gives the fixtures of those kinds that we made, and that have no source.
func (s Site) Surplus(sources []*Fixture, kinds ...Kind) []*Fixture {
	return slices.DeleteFunc(s.Made(kinds...), func(f *Fixture) bool {
		return slices.ContainsFunc(sources, func(source *Fixture) bool { return source.Kind == f.Kind && source.Name == f.Name })
	})
}

// Withdrawals gives the steps that delete the fixtures.
func Withdrawals(fixtures ...*Fixture) []Step {
	var steps []Step
	for _, f := range fixtures {
		steps = append(steps, Step{Withdraw, f, nil})
	}
	return steps
}
