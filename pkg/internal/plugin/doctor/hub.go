package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	syncerv1alpha1 "github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/install"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/rbac"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

const (
	installFix = "`ko apply -f config`"
	// clockSkew allows for this machine's clock when a Lease is read.
	clockSkew = 30 * time.Second
)

func (d *doctor) hubVersion(ctx context.Context, c *check) string {
	running, err := serverVersion(ctx, d.Kube.CoreV1().RESTClient())
	if c.failed(err, "read the hub's version") {
		return ""
	}
	set, known := d.Env(ctx, install.EnvMinKubernetes)
	have, haveErr := version.ParseGeneric(running)
	want, wantErr := version.ParseGeneric(cmp.Or(set, install.MinKubernetes))
	if known && haveErr == nil && wantErr == nil && have.LessThan(want) {
		c.problem(finding.ReasonVersionTooOld, fmt.Sprintf("The hub runs Kubernetes %s, and the controller exits "+
			"below %s.", running, want),
			"Upgrade the hub, or lower KUBERNETES_MIN_VERSION in the controller's Deployment.")
	}
	return "Kubernetes " + running + "."
}

func (d *doctor) hubAPIs(ctx context.Context, c *check) string {
	client := d.Kube.CoreV1().RESTClient()
	if c.failed(checkAPIs(ctx, c, client), "list the hub's APIs") {
		return ""
	}
	served, err := serves(ctx, client, syncerv1alpha1.SchemeGroupVersion.String(), "spokes")
	if !c.failed(err, "list the hub's APIs") && !served {
		c.warning(syncer.ReasonCRDMissing, "The hub has no CRD for Spokes, so the controller cannot report on them.",
			"Run `kubectl apply -f config/300-spoke.yaml`.")
	}

	var crd apiextensionsv1.CustomResourceDefinition
	err = getJSON(ctx, client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pipelineruns.tekton.dev", &crd)
	if apierrors.IsNotFound(err) || c.failed(err, "get Tekton's CRD") {
		return ""
	}
	release := message.Quote(crd.Labels["pipeline.tekton.dev/release"])
	if !slices.ContainsFunc(crd.Spec.Versions, hasManagedBy) {
		c.problem(finding.ReasonVersionTooOld, "Tekton Pipelines "+release+" has no spec.managedBy, so the hub would "+
			"run dispatched runs itself.", "Upgrade Tekton Pipelines on the hub.")
	}
	return "Tekton Pipelines " + release + ", Kueue's v1beta2 and Spokes are served."
}

func hasManagedBy(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return false
	}
	_, has := version.Schema.OpenAPIV3Schema.Properties["spec"].Properties["managedBy"]
	return has
}

// controller goes by the Leases, not the pods: a ready pod that leads nothing serves nothing.
func (d *doctor) controller(ctx context.Context, c *check) string {
	deployment := fmt.Sprintf("Deployment %q in namespace %q", install.DeploymentName, d.SystemNamespace)
	if apierrors.IsNotFound(d.DeploymentErr) {
		c.problem(finding.ReasonControllerMissing, "There is no "+deployment+".",
			"Install it with "+installFix+", or name its namespace with --syncer-namespace.")
		return ""
	}
	if c.failed(d.DeploymentErr, "get "+deployment) {
		return ""
	}
	if isPredecessor(d.Deployment) {
		c.problem(finding.ReasonControllerMissing, deployment+" still runs syncer-service.",
			"Replace it in place with "+installFix+".")
		return ""
	}
	leases, err := d.Kube.CoordinationV1().Leases(d.SystemNamespace).List(ctx, metav1.ListOptions{})
	if c.failed(err, "list the controller's Leases") {
		return ""
	}
	kubectl := "kubectl -n " + d.SystemNamespace
	switch {
	case slices.ContainsFunc(leases.Items, d.isHeld):
		d.leading = true
	case ptr.Deref(d.Deployment.Spec.Replicas, 1) == 0:
		c.problem(finding.ReasonControllerDown, deployment+" is scaled to zero.",
			fmt.Sprintf("Run `%s scale deployment %s --replicas=1`.", kubectl, install.DeploymentName))
	default:
		c.problem(finding.ReasonControllerDown,
			fmt.Sprintf("No replica of %s is leading; %d are ready.", deployment, d.Deployment.Status.ReadyReplicas),
			fmt.Sprintf("See why with `%s describe pods` and `%s logs deployment/%s`.", kubectl, kubectl,
				install.DeploymentName))
	}
	return "A replica of " + deployment + " is leading."
}

func (d *doctor) isHeld(lease coordinationv1.Lease) bool {
	term := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	renewed := lease.Spec.RenewTime != nil && d.Now.Sub(lease.Spec.RenewTime.Time) < term+clockSkew
	return renewed && strings.HasPrefix(lease.Name, install.Component+".") && ptr.Deref(lease.Spec.HolderIdentity, "") != ""
}

func (d *doctor) readSettings(ctx context.Context, c *check) string {
	var err error
	d.settings, err = d.Settings(ctx)
	d.settingsKnown = err == nil
	edit := fmt.Sprintf("`kubectl -n %s edit configmap %s`", d.SystemNamespace, syncer.SettingsConfigMap)
	if m, wrong := errors.AsType[message.Message](err); wrong {
		c.problem(m.Reason, m.String(), "Correct it with "+edit+". Until then the last good settings stay, and after "+
			"a restart nothing is delivered.")
	} else if !c.failed(err, "get ConfigMap "+syncer.SettingsConfigMap) && d.settings.ReportOnly {
		c.warning(syncer.ReasonReportOnly, "report-only is on, so runs get git-auth and nothing else.",
			"Once the migration is done, turn it off with "+edit+".")
	}
	return fmt.Sprintf("ConfigMap %q can be read.", syncer.SettingsConfigMap)
}

// account names the controller's ServiceAccount. It is empty if there is no controller.
func (d *doctor) account() string {
	switch {
	case d.Deployment != nil:
		return cmp.Or(d.Deployment.Spec.Template.Spec.ServiceAccountName, "default")
	case apierrors.IsNotFound(d.DeploymentErr):
		return ""
	default:
		return install.DeploymentName
	}
}

func (d *doctor) hubRights(ctx context.Context, c *check) string {
	account := d.account()
	if account == "" {
		return ""
	}
	needed := rbac.Except(rbac.Hub(d.SystemNamespace), rbac.Reports)
	missing, err := rbac.MissingFor(ctx, d.Kube, rbac.ServiceAccount(d.SystemNamespace, account), needed)
	if !c.failed(err, "create SubjectAccessReviews") && len(missing) > 0 {
		c.problem(finding.ReasonHubForbidden, fmt.Sprintf("ServiceAccount %q may not %s.", account, spellRights(missing)),
			"Restore its roles and bindings with "+installFix+".")
	}
	return fmt.Sprintf("ServiceAccount %q has all %d rights.", account, len(needed))
}

// spellRights puts the verbs on each resource together, and says what they are needed for.
func spellRights(missing []rbac.Right) string {
	var parts, verbs []string
	for i, right := range missing {
		verbs = append(verbs, right.Verb)
		rest := missing[i+1:]
		if len(rest) == 0 || rest[0].Target() != right.Target() || rest[0].Feature != right.Feature {
			right.Verb, verbs = strings.Join(verbs, ", "), nil
			parts = append(parts, fmt.Sprintf("%s (for %s)", right, right.Feature))
		}
	}
	return strings.Join(parts, "; ")
}

func (d *doctor) predecessor(ctx context.Context, c *check) string {
	err := each(ctx, d.Kube.AppsV1().Deployments("").List, func(deployment *appsv1.Deployment) {
		inOurPlace := deployment.Namespace == d.SystemNamespace && deployment.Name == install.DeploymentName
		if inOurPlace || !isPredecessor(deployment) || ptr.Deref(deployment.Spec.Replicas, 1) == 0 {
			return
		}
		fix := fmt.Sprintf("Run `kubectl -n %s delete deployment %s`.", deployment.Namespace, deployment.Name)
		if len(deployment.OwnerReferences) > 0 {
			fix = "An operator keeps it running. The two can run side by side, but do not count on policy to keep " +
				"git-auth Secrets from a spoke."
		}
		if len(d.settings.GitHosts) > 0 {
			fix += " While it runs, only the hold keeps the hub's git token from a spoke that is to get a minted one."
		}
		c.warning(finding.ReasonSyncerServiceRunning,
			fmt.Sprintf("Deployment %q in namespace %q runs syncer-service, which copies git-auth Secrets whatever "+
				"the policy says.",
				deployment.Name, deployment.Namespace), fix)
	})
	c.failed(err, "list Deployments")
	return "It is not running beside the controller."
}

// isPredecessor knows syncer-service by its image or, where that was renamed, by having
// the names that we took over from it but not our label.
func isPredecessor(deployment *appsv1.Deployment) bool {
	if deployment.Labels["app.kubernetes.io/name"] == "tekton-syncer" {
		return false
	}
	return slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(container corev1.Container) bool {
		hasVariable := slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "KUEUE_NAMESPACE" })
		return strings.Contains(container.Image, "syncer-service") || deployment.Name == install.DeploymentName && hasVariable
	})
}
