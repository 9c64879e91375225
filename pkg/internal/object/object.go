// Package object names the things that can be delivered.
package object

import (
	"cmp"
	"strconv"
)

// Kind is a kind of object that can be delivered.
type Kind string

// The kinds that can be delivered.
const (
	Secret         Kind = "Secret"
	ConfigMap      Kind = "ConfigMap"
	ServiceAccount Kind = "ServiceAccount"
)

// Kinds lists every Kind.
var Kinds = []Kind{Secret, ConfigMap, ServiceAccount}

// ID names an object within a run's namespace.
type ID struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// DefaultAccount is made in every namespace by each cluster for itself.
var DefaultAccount = ID{Kind: ServiceAccount, Name: "default"}

// String quotes the name, which is a user's text.
func (id ID) String() string { return string(id.Kind) + " " + strconv.Quote(id.Name) }

// Compare orders by kind, then by name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Name, other.Name))
}

// Key names an object within a cluster.
type Key struct {
	Namespace string
	ID
}
