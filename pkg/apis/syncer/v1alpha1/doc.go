// Package v1alpha1 holds the Spoke, which tells how the controller fares with one cluster,
// and the RunReport, which tells how one run fared.
//
// +kubebuilder:object:generate=true
// +groupName=syncer.tekton.dev
package v1alpha1
