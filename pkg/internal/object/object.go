// Package object has the table of the kinds that we make on spokes, and one shape for them all.
package object

import (
	"cmp"
	"strconv"
)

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

// OwnerWorkload is the kind of one of the two owners that a copy may have. The other is a PipelineRun.
const OwnerWorkload = "Workload"
