// Package rbac lists what the controller must be allowed to do, and finds out what it is not.
package rbac

import (
	"slices"
	"strings"
)

// Feature is something that stops working without its rights.
type Feature string

// The features.
const (
	Delivery    Feature = "delivery"
	ConfigMaps  Feature = "ConfigMaps"
	Accounts    Feature = "ServiceAccounts"
	PreStep     Feature = "the pre-step"
	Hold        Feature = "the hold"
	Cancel      Feature = "forwarding a cancel"
	Definitions Feature = "definitions and remote tasks"
	Provision   Feature = "provisioning"
	Policy      Feature = "policy"
	Reporting   Feature = "events and status"
	Reports     Feature = "RunReports"
	Running     Feature = "settings and leader election"
)

// Right is one verb on one resource.
type Right struct {
	Verb  string `json:"verb"`
	Group string `json:"group,omitempty"`
	// Resource is written as in a role, such as "secrets" or "customruns/status".
	Resource string `json:"resource"`
	// Namespace is empty if the right is needed in all.
	Namespace string  `json:"namespace,omitempty"`
	Feature   Feature `json:"feature"`
}

// Target spells the resource as `kubectl create role` does, such as "customruns.tekton.dev/status".
func (r Right) Target() string {
	resource, subresource, nested := strings.Cut(r.Resource, "/")
	if r.Group != "" {
		resource += "." + r.Group
	}
	if nested {
		resource += "/" + subresource
	}
	return resource
}

func (r Right) String() string {
	if r.Namespace != "" {
		return r.Verb + " " + r.Target() + " in " + r.Namespace
	}
	return r.Verb + " " + r.Target()
}

// Strings spells each right.
func Strings(rights []Right) []string {
	var spelt []string
	for _, right := range rights {
		spelt = append(spelt, right.String())
	}
	return spelt
}

// Only keeps the rights that the given features need.
func Only(rights []Right, features ...Feature) []Right {
	return slices.DeleteFunc(slices.Clone(rights), func(r Right) bool { return !slices.Contains(features, r.Feature) })
}

// Except leaves out the rights that the given features need.
func Except(rights []Right, features ...Feature) []Right {
	return slices.DeleteFunc(slices.Clone(rights), func(r Right) bool { return slices.Contains(features, r.Feature) })
}
