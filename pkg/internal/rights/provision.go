package rights

import "slices"

func hubProvision() []Right {
	return slices.Concat(
		need(Provision, "list watch", kueue, "localqueues clusterqueues admissionchecks multikueueconfigs"),
		need(Provision, "list watch", core, "resourcequotas limitranges"),
		need(Provision, "list watch", "networking.k8s.io", "networkpolicies"),
		need(Provision, "list watch", rbac, "rolebindings"),
	)
}

func spokeProvision() []Right {
	return slices.Concat(
		need(Provision, "get list watch create update", core, "namespaces"),
		need(Provision, "get list watch create update delete", kueue, "localqueues"),
		need(Provision, "get list watch create update delete", rbac, "rolebindings"),
	)
}
