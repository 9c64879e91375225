// Package syncer holds the names that users type and that we store on clusters.
package syncer

// GroupName is our API group and the prefix of our labels and annotations.
const GroupName = "syncer.tekton.dev"

// The pre-step: a Tekton custom task.
const (
	PreStepAPIVersion = GroupName + "/v1alpha1"
	PreStepKind       = "SecretSync"

	ParamSecrets    = "secrets"
	ParamConfigMaps = "configmaps"

	ResultCluster       = "cluster"
	ResultGitAuthSecret = "git-auth-secret" //nolint:gosec // A name, not a credential.
	ResultSecrets       = "secrets"
	ResultConfigMaps    = "configmaps"
)

// HoldControllerName is the controllerName of a spoke's AdmissionCheck that we answer.
const HoldControllerName = GroupName + "/hold"

// SettingsConfigMap names the ConfigMap, in the controller's namespace, that holds its settings.
const SettingsConfigMap = "config-syncer"

// Annotations that users set on the hub.
const (
	// AnnotationSecrets lists Secrets: to deliver with every run on a Repository or
	// Namespace, and as a request on a PipelineRun.
	AnnotationSecrets = GroupName + "/secrets"
	// AnnotationConfigMaps is AnnotationSecrets for ConfigMaps.
	AnnotationConfigMaps = GroupName + "/configmaps"
	// AnnotationAllowSecrets lists the Secrets that a run may ask for.
	AnnotationAllowSecrets = GroupName + "/allow-secrets"
	// AnnotationForkSecrets narrows the Secrets that a pull request from a fork gets.
	AnnotationForkSecrets = GroupName + "/fork-secrets"
	// AnnotationClusters narrows the spokes that may receive anything.
	AnnotationClusters = GroupName + "/clusters"
	// AnnotationProvision keeps the namespace and its LocalQueues ready on the spokes.
	AnnotationProvision = GroupName + "/provision"
	// AnnotationDeny keeps a Secret or ConfigMap on the hub whatever else says.
	AnnotationDeny = GroupName + "/deny"
)

// What we store on spokes. Every later release has to understand these.
const (
	// LabelHub marks an object that we created. Its value is the hub's name.
	LabelHub = GroupName + "/hub"
	// LabelProvisioned marks an object that belongs to a tenant, not a run. It needs no owner.
	LabelProvisioned = GroupName + "/provisioned"
	// LabelLinked marks a spoke's own ServiceAccount that has links of ours, so that
	// they can be found after a restart.
	LabelLinked = GroupName + "/linked"
	// AnnotationLinks records the links that each hub added to a spoke's own ServiceAccount.
	AnnotationLinks = GroupName + "/links"
	// AnnotationCopiedAnnotations names the annotations that a copy has from its source, as
	// AnnotationCopiedLabels does the labels.
	AnnotationCopiedAnnotations = GroupName + "/copied-annotations"
	// LabelKeeper marks an empty ConfigMap through which many runs own the copies that they share.
	LabelKeeper = GroupName + "/keeper"
)
