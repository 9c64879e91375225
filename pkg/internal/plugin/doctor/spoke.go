package doctor

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/install"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/rbac"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/installation"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// visit is the checks of one spoke, made with the controller's credentials for it.
type visit struct {
	*doctor
	name    string
	client  *spoke.Client
	clients hub.Clients
	// answers is false until the spoke has answered, and again once it stops.
	answers bool
}

func (d *doctor) checkSpoke(ctx context.Context, cluster *kueue.MultiKueueCluster) []Finding {
	v := &visit{doctor: d, name: cluster.Name}
	findings := run(v.name, "kubeconfig", func(c *check) string { return v.connect(ctx, c, hub.ClusterOf(cluster)) })
	if v.client != nil {
		findings = append(findings, v.examine(ctx)...)
		v.client.Close()
	}
	return append(findings, run(v.name, "status", func(c *check) string { return v.status(ctx, c, cluster, findings) })...)
}

func (v *visit) examine(ctx context.Context) []Finding {
	ctx, cancel := context.WithTimeout(ctx, v.SpokeTimeout)
	defer cancel()
	findings := run(v.name, "version", func(c *check) string { return v.version(ctx, c) })
	for _, step := range []struct {
		name    string
		examine func(context.Context, *check) string
	}{{"APIs", v.apis}, {"rights", v.rights}, {"hold", v.hold}, {"queues", v.localQueues}} {
		if v.answers {
			findings = append(findings, run(v.name, step.name, func(c *check) string { return step.examine(ctx, c) })...)
		}
	}
	return findings
}

// failed ends the visit at a request that fails, since the rest would only say the same.
func (v *visit) failed(c *check, verb, resource string, err error) bool {
	v.answers = !c.refused(spoke.ClassifyError(v.name, verb, resource, "", err))
	return !v.answers
}

func (v *visit) connect(ctx context.Context, c *check, cluster *hub.Cluster) string {
	client, err := v.Connect(ctx, cluster)
	note := message.Of(err)
	switch {
	case errors.Is(err, installation.ErrOutOfReach):
		c.add(finding.Unchecked, "", fmt.Sprintf("The spoke was not checked, because %v.", err), "See what the controller found with `kubectl describe spoke "+v.name+"`.")
		return ""
	case note.Reason == syncer.ReasonKubeconfigMissing:
		c.addNote(finding.Problem, note)
		if elsewhere := v.namespaceOfSecret(ctx, cluster.Secret); elsewhere != "" {
			c.findings[0].Fix = fmt.Sprintf("Namespace %q has a Secret of that name. If Kueue runs there, run `kubectl -n %s set env deployment/%s KUEUE_NAMESPACE=%s`.",
				elsewhere, v.SystemNamespace, install.DeploymentName, elsewhere)
		}
		return ""
	case c.refused(err):
		return ""
	}
	if v.clients, err = hub.NewClients(client.Config); c.refused(err) {
		return ""
	}
	v.client = client

	until, expires := expiry.OfConfig(client.Config)
	when := until.UTC().Format(time.RFC3339)
	renew := fmt.Sprintf("Put a kubeconfig with new ones in Secret %q in namespace %q.", cluster.Secret, v.KueueNamespace)
	switch {
	case !expires:
		return "It can be used, and names no expiry."
	case until.Before(v.Now):
		c.add(finding.Problem, syncer.ReasonExpired, "The kubeconfig's credentials expired at "+when+".", renew)
	case until.Before(v.Now.Add(v.settings.ExpiryWarning)):
		c.add(finding.Warning, syncer.ReasonExpiring, "The kubeconfig's credentials expire at "+when+".", renew)
	}
	return "It can be used until " + when + "."
}

// namespaceOfSecret looks for a kubeconfig that is not where the controller expects it.
func (v *visit) namespaceOfSecret(ctx context.Context, name string) string {
	secrets, err := v.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).List(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil || len(secrets.Items) == 0 {
		return ""
	}
	likeliest := slices.IndexFunc(secrets.Items, func(s metav1.PartialObjectMetadata) bool { return strings.Contains(s.Namespace, "kueue") })
	return secrets.Items[max(0, likeliest)].Namespace
}

func (v *visit) version(ctx context.Context, c *check) string {
	running, err := serverVersion(ctx, v.clients.Kube.CoreV1().RESTClient())
	v.failed(c, "get", "/version", err)
	return "Kubernetes " + message.Shorten(running, 64) + "."
}

func (v *visit) apis(ctx context.Context, c *check) string {
	v.failed(c, "get", "/apis", checkAPIs(ctx, c, v.clients.Kube.CoreV1().RESTClient()))
	return "Tekton Pipelines and Kueue's v1beta2 are served."
}

func (v *visit) rights(ctx context.Context, c *check) string {
	needed := rbac.Spoke()
	if !v.provisions(v.name) {
		needed = rbac.Except(needed, rbac.Provision)
	}
	missing, err := rbac.Missing(ctx, v.clients.Kube, needed)
	if v.failed(c, "create", "selfsubjectaccessreviews", err) {
		return ""
	}
	for _, role := range []struct {
		name    string
		missing []rbac.Right
	}{
		{"tekton-syncer-spoke", rbac.Except(missing, rbac.Provision)},
		{syncer.ProvisionRole, rbac.Only(missing, rbac.Provision)},
	} {
		if len(role.missing) > 0 {
			c.add(finding.Problem, syncer.ReasonSpokeForbidden, "The kubeconfig's identity may not "+spellRights(role.missing)+".",
				fmt.Sprintf("On the spoke, apply config/spoke/ and run `kubectl create clusterrolebinding %s --clusterrole=%s --user=%s`.", role.name, role.name, v.user(ctx)))
		}
	}
	return fmt.Sprintf("The kubeconfig's identity has all %d rights.", len(needed))
}

func (v *visit) hold(ctx context.Context, c *check) string {
	var holds []string
	err := each(ctx, v.clients.Kueue.KueueV1beta2().AdmissionChecks().List, func(admission *kueue.AdmissionCheck) {
		switch controller := admission.Spec.ControllerName; {
		case controller == syncer.HoldControllerName && meta.IsStatusConditionTrue(admission.Status.Conditions, kueue.AdmissionCheckActive):
			holds = append(holds, admission.Name)
		case controller == syncer.HoldControllerName:
			c.add(finding.Problem, finding.ReasonHoldInactive, fmt.Sprintf("AdmissionCheck %q is not active, so a ClusterQueue that lists it admits nothing.", admission.Name),
				"The controller activates it once it runs and has its rights on this spoke. Mend those, or take the check out of the queue.")
		case strings.Contains(strings.ToLower(controller), "syncer"):
			c.add(finding.Problem, finding.ReasonHoldInactive, fmt.Sprintf("AdmissionCheck %q has the controllerName %s, which is not the hold's.", admission.Name, message.Quote(controller)),
				"Create it again with the controllerName "+syncer.HoldControllerName+".")
		}
	})
	// The checks of APIs and rights have told of these two.
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || v.failed(c, "list", "admissionchecks", err) {
		return ""
	}
	if len(holds) == 0 {
		return "There is none, so runs that have no pre-step start just before their copies arrive."
	}
	return "Active: " + some(holds) + "."
}

func (v *visit) localQueues(ctx context.Context, c *check) string {
	present := sets.New[string]()
	err := each(ctx, v.clients.Kueue.KueueV1beta2().LocalQueues("").List, func(queue *kueue.LocalQueue) { present.Insert(queue.Namespace + "/" + queue.Name) })
	if apierrors.IsForbidden(err) {
		return "Not compared with the hub's: only the role for provisioning may list them."
	}
	if apierrors.IsNotFound(err) || v.failed(c, "list", "localqueues", err) {
		return ""
	}
	wanted := sets.New[string]()
	for _, queue := range v.queues[v.name] {
		wanted.Insert(queue.Namespace + "/" + queue.Name)
	}
	if absent := sets.List(wanted.Difference(present)); len(absent) > 0 {
		c.add(finding.Warning, finding.ReasonQueueMissing, "The spoke lacks the hub's LocalQueues "+some(absent)+", so Kueue cannot send their runs there.",
			"Create each with its namespace on the spoke, or set "+syncer.AnnotationProvision+`: "true" on the Namespace or a Repository in it.`)
	}
	return fmt.Sprintf("LocalQueues of the hub's that are there too: %d.", len(wanted))
}

var plainUser = regexp.MustCompile(`^[\w:@./-]{1,253}$`)

// user names the kubeconfig's identity, for a command to be pasted. A spoke's word goes into that only if it is plain.
func (v *visit) user(ctx context.Context) string {
	review, err := v.clients.Kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil || !plainUser.MatchString(review.Status.UserInfo.Username) {
		return "USER"
	}
	return review.Status.UserInfo.Username
}
