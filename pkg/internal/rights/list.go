package rights

import (
	"slices"
	"strings"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

const (
	core   = ""
	kueue  = "kueue.x-k8s.io"
	pac    = "pipelinesascode.tekton.dev"
	rbac   = "rbac.authorization.k8s.io"
	tekton = "tekton.dev"
)

// Hub lists the rights of the controller's ServiceAccount, which is in the given namespace.
func Hub(namespace string) []Right {
	return slices.Concat(
		need(Delivery, "get list watch", core, "secrets"),
		need(Delivery, "list watch", tekton, "pipelineruns"),
		need(Delivery, "list watch", kueue, "workloads multikueueclusters"),
		need(ConfigMaps, "get list watch", core, "configmaps"),
		need(Accounts, "get list watch", core, "serviceaccounts"),
		need(Policy, "get list watch", core, "namespaces"),
		need(Policy, "list watch", pac, "repositories"),
		need(Reporting, "create patch", core, "events"),
		need(Reporting, "get create", syncer.GroupName, "spokes"),
		need(Reporting, "update", syncer.GroupName, "spokes/status"),
		in(namespace, need(Running, "get create update", "coordination.k8s.io", "leases")),
	)
}

// Spoke lists the rights of the identity in a spoke's kubeconfig. Those for Provision are
// needed only once a tenant asks for it.
func Spoke() []Right {
	return slices.Concat(
		need(Delivery, "get list watch create update delete", core, "secrets"),
		need(Delivery, "list watch", tekton, "pipelineruns"),
		need(Delivery, "list watch", kueue, "workloads"),
		need(ConfigMaps, "get list watch create update delete", core, "configmaps"),
		need(Accounts, "get list watch create update delete", core, "serviceaccounts"),
		need(PreStep, "list watch", tekton, "customruns"),
		need(PreStep, "update", tekton, "customruns/status"),
		need(Hold, "list watch", kueue, "admissionchecks"),
		need(Hold, "update", kueue, "admissionchecks/status"),
		need(Hold, "patch", kueue, "workloads/status"),
		need(Cancel, "patch", tekton, "pipelineruns"),
		need(Provision, "get list watch create update", core, "namespaces"),
		need(Provision, "get list watch create update delete", kueue, "localqueues"),
		need(Provision, "get list watch create update delete", rbac, "rolebindings"),
	)
}

func need(feature Feature, verbs, group, resources string) []Right {
	var rights []Right
	for resource := range strings.FieldsSeq(resources) {
		for verb := range strings.FieldsSeq(verbs) {
			rights = append(rights, Right{Verb: verb, Group: group, Resource: resource, Feature: feature})
		}
	}
	return rights
}

func in(namespace string, rights []Right) []Right {
	for i := range rights {
		rights[i].Namespace = namespace
	}
	return rights
}
