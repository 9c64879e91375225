package provision

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

// Kind is a kind of Fixture.
type Kind string

// The kinds.
const (
	Namespace     Kind = "Namespace"
	ResourceQuota Kind = "ResourceQuota"
	LimitRange    Kind = "LimitRange"
	NetworkPolicy Kind = "NetworkPolicy"
	RoleBinding   Kind = "RoleBinding"
	LocalQueue    Kind = "LocalQueue"
)

// Contents are the kinds that live in a namespace, in the order in which they are made.
var Contents = []Kind{ResourceQuota, LimitRange, NetworkPolicy, RoleBinding, LocalQueue}

// Guards are the kinds that restrain a tenant, so that no run may come before them.
var Guards = []Kind{ResourceQuota, LimitRange, NetworkPolicy}

// Resource is the kind's name in URLs and roles.
func (k Kind) Resource() string { return resources[k] }

var resources = map[Kind]string{
	Namespace: "namespaces", ResourceQuota: "resourcequotas", LimitRange: "limitranges",
	NetworkPolicy: "networkpolicies", RoleBinding: "rolebindings", LocalQueue: "localqueues",
}

// Fixture is a namespace, or something in it that is not a copy, in one shape for all
// kinds. Fixtures are shared between goroutines; change only a copy.
type Fixture struct {
	metav1.ObjectMeta
	Kind Kind
	Spec Spec
}

// Spec is all that a spoke gets of a hub object, apart from its name.
type Spec struct {
	Quota        *corev1.ResourceQuotaSpec
	Limits       *corev1.LimitRangeSpec
	Network      *networkingv1.NetworkPolicySpec
	Role         rbacv1.RoleRef
	Subjects     []rbacv1.Subject
	ClusterQueue string
}

// FixtureOf reads an object of one of the kinds. Anything else gives nil.
func FixtureOf(typed runtime.Object) *Fixture {
	var f *Fixture
	switch t := typed.(type) {
	case *corev1.Namespace:
		f = &Fixture{t.ObjectMeta, Namespace, Spec{}}
	case *corev1.ResourceQuota:
		f = &Fixture{t.ObjectMeta, ResourceQuota, Spec{Quota: new(t.Spec)}}
	case *corev1.LimitRange:
		f = &Fixture{t.ObjectMeta, LimitRange, Spec{Limits: new(t.Spec)}}
	case *networkingv1.NetworkPolicy:
		f = &Fixture{t.ObjectMeta, NetworkPolicy, Spec{Network: new(t.Spec)}}
	case *rbacv1.RoleBinding:
		f = &Fixture{t.ObjectMeta, RoleBinding, Spec{Role: t.RoleRef, Subjects: t.Subjects}}
	case *kueue.LocalQueue:
		f = &Fixture{t.ObjectMeta, LocalQueue, Spec{ClusterQueue: string(t.Spec.ClusterQueue)}}
	default:
		return nil
	}
	// An update that sends none leaves the server's as they are.
	f.ManagedFields = nil
	return f
}

// Typed is the reverse of FixtureOf.
func (f *Fixture) Typed() runtime.Object {
	switch f.Kind {
	case ResourceQuota:
		return &corev1.ResourceQuota{ObjectMeta: f.ObjectMeta, Spec: *f.Spec.Quota}
	case LimitRange:
		return &corev1.LimitRange{ObjectMeta: f.ObjectMeta, Spec: *f.Spec.Limits}
	case NetworkPolicy:
		return &networkingv1.NetworkPolicy{ObjectMeta: f.ObjectMeta, Spec: *f.Spec.Network}
	case RoleBinding:
		return &rbacv1.RoleBinding{ObjectMeta: f.ObjectMeta, RoleRef: f.Spec.Role, Subjects: f.Spec.Subjects}
	case LocalQueue:
		return &kueue.LocalQueue{ObjectMeta: f.ObjectMeta, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(f.Spec.ClusterQueue)}}
	default:
		return &corev1.Namespace{ObjectMeta: f.ObjectMeta}
	}
}

func (f *Fixture) String() string { return string(f.Kind) + " " + strconv.Quote(f.Name) }

// MadeBy reports whether that hub provisioned the fixture, which may be nil.
func (f *Fixture) MadeBy(hub string) bool {
	return f != nil && f.Labels[syncer.LabelHub] == hub && f.Labels[syncer.LabelProvisioned] != ""
}

// fixed keeps the fields that the API server lets no update change.
func (s Spec) fixed() Spec {
	fixed := Spec{Role: s.Role, ClusterQueue: s.ClusterQueue}
	if s.Quota != nil {
		fixed.Quota = &corev1.ResourceQuotaSpec{Scopes: s.Quota.Scopes}
	}
	return fixed
}

func (s Spec) equal(other Spec) bool { return equality.Semantic.DeepEqual(s, other) }

// SameAs reports whether two versions of a fixture differ in nothing that a decision reads.
func (f *Fixture) SameAs(other *Fixture) bool {
	return f.UID == other.UID && f.DeletionTimestamp.Equal(other.DeletionTimestamp) && f.Spec.equal(other.Spec) &&
		maps.Equal(f.Labels, other.Labels) && maps.Equal(f.Annotations, other.Annotations)
}
