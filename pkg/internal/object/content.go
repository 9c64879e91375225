package object

import (
	"bytes"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// Object is a Secret, ConfigMap or ServiceAccount, whole, in one shape, so that
// one piece of code delivers all three. It holds Secret values: never log it.
// Objects are shared between goroutines; change only a copy.
type Object struct {
	metav1.ObjectMeta
	Kind Kind

	Type      corev1.SecretType
	Immutable bool
	Data      map[string][]byte // a Secret's data, or a ConfigMap's binaryData
	Text      map[string]string // a ConfigMap's data

	Secrets     []corev1.ObjectReference
	PullSecrets []corev1.LocalObjectReference
	Automount   *bool
}

// From reads a Secret, ConfigMap or ServiceAccount. Anything else gives nil.
func From(typed runtime.Object) *Object {
	var o *Object
	switch t := typed.(type) {
	case *corev1.Secret:
		o = &Object{ObjectMeta: t.ObjectMeta, Kind: Secret, Type: t.Type, Immutable: ptr.Deref(t.Immutable, false), Data: t.Data}
	case *corev1.ConfigMap:
		o = &Object{ObjectMeta: t.ObjectMeta, Kind: ConfigMap, Immutable: ptr.Deref(t.Immutable, false), Data: t.BinaryData, Text: t.Data}
	case *corev1.ServiceAccount:
		o = &Object{ObjectMeta: t.ObjectMeta, Kind: ServiceAccount, Secrets: t.Secrets, PullSecrets: t.ImagePullSecrets, Automount: t.AutomountServiceAccountToken}
	default:
		return nil
	}
	// An update that sends none leaves the server's as they are.
	o.ManagedFields = nil
	return o
}

// Typed is the reverse of From.
func (o *Object) Typed() runtime.Object {
	var immutable *bool
	if o.Immutable {
		immutable = ptr.To(true)
	}
	switch o.Kind {
	case Secret:
		return &corev1.Secret{ObjectMeta: o.ObjectMeta, Type: o.Type, Immutable: immutable, Data: o.Data}
	case ConfigMap:
		return &corev1.ConfigMap{ObjectMeta: o.ObjectMeta, Immutable: immutable, BinaryData: o.Data, Data: o.Text}
	default:
		return &corev1.ServiceAccount{ObjectMeta: o.ObjectMeta, Secrets: o.Secrets, ImagePullSecrets: o.PullSecrets, AutomountServiceAccountToken: o.Automount}
	}
}

// Key names the object.
func (o *Object) Key() Key { return Key{Namespace: o.Namespace, ID: ID{Kind: o.Kind, Name: o.Name}} }

// String keeps the values out of anything that formats an Object by mistake.
func (o Object) String() string { return o.Key().String() }

// GoString is String for %#v.
func (o Object) GoString() string { return o.String() }

// SameData reports whether two objects hold the same type and values.
func (o *Object) SameData(other *Object) bool {
	return o.Type == other.Type && maps.EqualFunc(o.Data, other.Data, bytes.Equal) && maps.Equal(o.Text, other.Text)
}

// Resource is the kind's name in URLs and roles.
func (k Kind) Resource() string {
	switch k {
	case Secret:
		return "secrets"
	case ConfigMap:
		return "configmaps"
	default:
		return "serviceaccounts"
	}
}

// Link is a ServiceAccount's reference to a Secret.
type Link struct {
	Name string `json:"name"`
	// Pull is true under imagePullSecrets, and false under secrets.
	Pull bool `json:"pull,omitempty"`
}

// Links lists a ServiceAccount's links.
func (o *Object) Links() []Link {
	var links []Link
	for _, ref := range o.Secrets {
		links = append(links, Link{Name: ref.Name})
	}
	for _, ref := range o.PullSecrets {
		links = append(links, Link{Name: ref.Name, Pull: true})
	}
	return links
}
