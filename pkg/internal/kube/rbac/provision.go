package rbac

import "slices"

const networking = "networking.k8s.io"

func hubProvision() []Right {
	return slices.Concat(
		need(Provision, "list watch", kueue, "localqueues clusterqueues admissionchecks multikueueconfigs"),
		need(Provision, "list watch", core, "resourcequotas limitranges"),
		need(Provision, "list watch", networking, "networkpolicies"),
		need(Provision, "list watch", rbac, "roles rolebindings"),
		need(Provision, "list watch", tekton, "verificationpolicies"),
		need(Provision, "get list watch", "apiextensions.k8s.io", "customresourcedefinitions"),
	)
}

func spokeProvision() []Right {
	return slices.Concat(
		need(Provision, "list watch create patch delete", core, "namespaces"),
		need(Provision, "list watch create patch delete", kueue, "localqueues"),
		need(Provision, "list watch", kueue, "clusterqueues"),
		need(Provision, "list watch create update delete", core, "resourcequotas limitranges"),
		need(Provision, "list watch create update delete", networking, "networkpolicies"),
		need(Provision, "list watch create update delete", rbac, "rolebindings"),
		need(Provision, "list watch create update delete", tekton, "verificationpolicies"),
		need(Provision, "list", core, "pods persistentvolumeclaims"),
		need(Provision, "list", tekton, "taskruns"),
	)
}
