// Package provision decides what a spoke keeps for a tenant, and when that may be removed.
package provision

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
)

// Holder is a hub object that can ask for provisioning. Its text is stored on spokes.
type Holder string

const (
	// TheNamespace asks by its own annotation or the fleet's.
	TheNamespace Holder = "Namespace"
	// Unknown stands for whoever asked for objects that we find with no record.
	Unknown Holder = "Unknown"

	repositoryPrefix = "Repository/"
)

// Repository gives the name of a holder that is a Repository, and otherwise "".
func (h Holder) Repository() string {
	if name, is := strings.CutPrefix(string(h), repositoryPrefix); is {
		return name
	}
	return ""
}

// In gives the holder's Repository, or nil if it is none or is gone.
func (h Holder) In(hub plan.Snapshot) *plan.Repository {
	if i := slices.IndexFunc(hub.Repositories, func(r *plan.Repository) bool { return r.Name == h.Repository() }); i >= 0 {
		return hub.Repositories[i]
	}
	return nil
}

func (h Holder) describe() string {
	switch h {
	case TheNamespace:
		return "the Namespace"
	case Unknown:
		return "the Repository or Namespace"
	default:
		return "Repository " + message.Quote(h.Repository())
	}
}

// Demand is what one hub namespace asks of one spoke.
type Demand struct {
	Hub   plan.Snapshot
	Spoke string
	// Holders have asked for some spoke, or have tried to.
	Holders []Holder
	// Explicit is false when only the fleet asks, which speaks for namespaces that never run anything too.
	Explicit bool
	// Warnings are about the holders' annotations.
	Warnings []message.Message

	// asking are the policies that ask, for whichever spokes. Askers ask for this one.
	asking []policy.Policy
	askers map[Holder]policy.Policy
	// doubts say of a holder that may have meant to ask why that cannot be told.
	doubts map[Holder]message.Message
}

// DemandOf reads a namespace's policies.
func DemandOf(hub plan.Snapshot, spoke string) Demand {
	d := Demand{Hub: hub, Spoke: spoke, askers: map[Holder]policy.Policy{}, doubts: map[Holder]message.Message{}}
	shared := hub.PolicyFor("")
	d.add(TheNamespace, shared)
	for _, repo := range hub.Repositories {
		// One that lists nothing adds nothing to what its namespace asks for.
		if layer := repo.Layer; layer.Provision || len(layer.Secrets)+len(layer.ConfigMaps)+len(layer.Warnings) > 0 {
			d.add(Holder(repositoryPrefix+repo.Name), append(policy.Policy{layer}, shared...))
		}
	}
	return d
}

func (d *Demand) add(holder Holder, layers policy.Policy) {
	asks := slices.ContainsFunc(layers, func(l policy.Layer) bool { return l.Provision })
	doubt, doubtful := mistyped(layers, asks)
	if !asks && !doubtful {
		return
	}
	d.Holders = append(d.Holders, holder)
	d.Explicit = d.Explicit || layers[0].Provision
	d.Warnings = append(d.Warnings, layers[0].Warnings...)
	if asks {
		d.asking = append(d.asking, layers)
	}
	if _, barred := layers.BarsCluster(d.Spoke); asks && !barred {
		d.askers[holder] = layers
	} else if doubtful {
		d.doubts[holder] = doubt
	}
}

// mistyped finds a slip that reads like a request to remove.
func mistyped(layers policy.Policy, asks bool) (message.Message, bool) {
	for _, layer := range layers {
		if doubt, doubtful := layer.Doubts[syncer.AnnotationProvision]; doubtful {
			return doubt, true
		}
		// A list that cannot be read matches no spoke.
		if doubt := layer.Doubts[syncer.AnnotationClusters]; asks && doubt.Reason == syncer.ReasonInvalidAnnotation {
			return doubt, true
		}
	}
	return message.Message{}, false
}

// Askers gives, in order, the holders that ask for this spoke.
func (d Demand) Askers() []Holder { return slices.Sorted(maps.Keys(d.askers)) }

// Wanted reports whether anyone asks for this spoke, or may have meant to.
func (d Demand) Wanted() bool { return len(d.askers)+len(d.doubts) > 0 }

// Stranded reports whether someone asks by annotation, and no LocalQueue leads to a spoke that they permit.
func (d Demand) Stranded(t Tenant) bool {
	for _, spokes := range t.Spokes {
		for _, spoke := range spokes {
			if slices.ContainsFunc(d.asking, func(p policy.Policy) bool { _, barred := p.BarsCluster(spoke); return !barred }) {
				return false
			}
		}
	}
	return d.Explicit && t.Namespace != nil
}

// Unserved is the demand on a spoke to which none of the namespace's runs can go.
func (d Demand) Unserved() Demand {
	d.askers = nil
	return d
}

// Reserved reports whether a namespace belongs to the cluster itself. Own are ours and Kueue's.
func Reserved(namespace string, own ...string) bool {
	// Kueue's namespace on a spoke need not be the one that it has on the hub.
	return slices.Contains(own, namespace) || slices.Contains([]string{metav1.NamespaceDefault, "openshift", "kueue-system"}, namespace) ||
		strings.HasPrefix(namespace, "kube-") || strings.HasPrefix(namespace, "openshift-")
}
