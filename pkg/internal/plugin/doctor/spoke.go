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

// spokeChecker checks one spoke, with the controller's credentials for it.
type spokeChecker struct {
	*doctor
	name    string
	cluster *kueue.MultiKueueCluster
	client  *spoke.Client
	clients hub.Clients
	// answers is true from when there is a client until a request fails.
	answers  bool
	findings []Finding
}

func (d *doctor) checkSpoke(ctx context.Context, cluster *kueue.MultiKueueCluster) []Finding {
	s := &spokeChecker{doctor: d, name: cluster.Name, cluster: cluster}
	s.findings = step{"kubeconfig", s.connect}.run(ctx, s.name)
	if s.client != nil {
		defer s.client.Close()
		ctx, cancel := context.WithTimeout(ctx, s.SpokeTimeout)
		defer cancel()
		for _, step := range []step{
			{"version", s.version}, {"APIs", s.apis}, {"rights", s.rights}, {"frameworks", s.frameworks},
			{"Kueue", s.spokeKueue}, {"hold", s.hold}, {"queues", s.localQueues}, {"forks", s.forks},
			{"reports", s.spokeReports},
		} {
			if s.answers {
				s.findings = append(s.findings, step.run(ctx, s.name)...)
			}
		}
	}
	status := step{"status", s.status}.run(ctx, s.name)
	return append(s.findings, status...)
}

// failed ends the checks at a request that fails, since the rest would only say the same.
func (s *spokeChecker) failed(c *check, verb, resource string, err error) bool {
	s.answers = !c.refused(spoke.ClassifyError(s.name, verb, resource, "", err))
	return !s.answers
}

func (s *spokeChecker) connect(ctx context.Context, c *check) string {
	cluster := hub.ClusterOf(s.cluster)
	client, err := s.Connect(ctx, cluster)
	m := message.Of(err)
	switch {
	case errors.Is(err, installation.ErrOutOfReach):
		c.add(finding.Unchecked, "", fmt.Sprintf("The spoke was not checked, because %v.", err),
			"See what the controller found with `kubectl describe spoke "+s.name+"`.")
		return ""
	case m.Reason == syncer.ReasonKubeconfigMissing:
		c.addMessage(finding.Problem, m)
		if elsewhere := s.namespaceOfSecret(ctx, cluster.Secret); elsewhere != "" {
			c.findings[0].Fix = fmt.Sprintf("Namespace %q has a Secret of that name. If Kueue runs there, run "+
				"`kubectl -n %s set env deployment/%s KUEUE_NAMESPACE=%s`.",
				elsewhere, s.SystemNamespace, install.DeploymentName, elsewhere)
		}
		return ""
	case c.refused(err):
		return ""
	}
	if s.clients, err = hub.NewClients(client.Config); c.refused(err) {
		return ""
	}
	s.client, s.answers = client, true

	until, expires := expiry.OfConfig(client.Config)
	when := until.UTC().Format(time.RFC3339)
	renew := fmt.Sprintf("Put a kubeconfig with new ones in Secret %q in namespace %q.", cluster.Secret, s.KueueNamespace)
	switch {
	case !expires:
		return "It can be used, and names no expiry."
	case until.Before(s.Now):
		c.problem(syncer.ReasonExpired, "The kubeconfig's credentials expired at "+when+".", renew)
	case until.Before(s.Now.Add(s.settings.ExpiryWarning)):
		c.warning(syncer.ReasonExpiring, "The kubeconfig's credentials expire at "+when+".", renew)
	}
	return "It can be used until " + when + "."
}

// namespaceOfSecret looks for a kubeconfig that is not where the controller expects it.
func (s *spokeChecker) namespaceOfSecret(ctx context.Context, name string) string {
	secrets, err := s.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).List(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil || len(secrets.Items) == 0 {
		return ""
	}
	nearKueue := func(s metav1.PartialObjectMetadata) bool { return strings.Contains(s.Namespace, "kueue") }
	return secrets.Items[max(0, slices.IndexFunc(secrets.Items, nearKueue))].Namespace
}

func (s *spokeChecker) version(ctx context.Context, c *check) string {
	running, err := serverVersion(ctx, s.clients.Kube.CoreV1().RESTClient())
	s.failed(c, "get", "/version", err)
	return "Kubernetes " + message.Shorten(running, 64) + "."
}

func (s *spokeChecker) apis(ctx context.Context, c *check) string {
	s.failed(c, "get", "/apis", checkAPIs(ctx, c, s.clients.Kube.CoreV1().RESTClient()))
	return "Tekton Pipelines and Kueue's v1beta2 are served."
}

func (s *spokeChecker) rights(ctx context.Context, c *check) string {
	needed := rbac.Spoke()
	if !s.provisions(s.name) {
		needed = rbac.Except(needed, rbac.Provision)
	}
	missing, err := rbac.Missing(ctx, s.clients.Kube, needed)
	if s.failed(c, "create", "selfsubjectaccessreviews", err) {
		return ""
	}
	report := func(role string, missing []rbac.Right) {
		if len(missing) > 0 {
			c.problem(syncer.ReasonSpokeForbidden, "The kubeconfig's identity may not "+spellRights(missing)+".",
				fmt.Sprintf("On the spoke, apply config/spoke/ and run `kubectl create clusterrolebinding %s "+
					"--clusterrole=%s --user=%s`.", role, role, s.user(ctx)))
		}
	}
	report("tekton-syncer-spoke", rbac.Except(missing, rbac.Provision))
	report(syncer.ProvisionRole, rbac.Only(missing, rbac.Provision))
	return fmt.Sprintf("The kubeconfig's identity has all %d rights.", len(needed))
}

func (s *spokeChecker) hold(ctx context.Context, c *check) string {
	var holds []string
	err := each(ctx, s.clients.Kueue.KueueV1beta2().AdmissionChecks().List, func(admission *kueue.AdmissionCheck) {
		active := meta.IsStatusConditionTrue(admission.Status.Conditions, kueue.AdmissionCheckActive)
		switch controller := admission.Spec.ControllerName; {
		case controller == syncer.HoldControllerName && active:
			holds = append(holds, admission.Name)
		case controller == syncer.HoldControllerName:
			c.problem(finding.ReasonHoldInactive,
				fmt.Sprintf("AdmissionCheck %q is not active, so a ClusterQueue that lists it admits nothing.",
					admission.Name),
				"The controller activates it once it runs and has its rights on this spoke. Fix those, or take the "+
					"check out of the queue.")
		case strings.Contains(strings.ToLower(controller), "syncer"):
			c.problem(finding.ReasonHoldInactive,
				fmt.Sprintf("AdmissionCheck %q has the controllerName %s, which is not the hold's.", admission.Name,
					message.Quote(controller)),
				"Create it again with the controllerName "+syncer.HoldControllerName+".")
		}
	})
	// The checks of APIs and rights have told of these two.
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || s.failed(c, "list", "admissionchecks", err) {
		return ""
	}
	if len(holds) == 0 {
		return "There is none, so runs that have no pre-step start just before their copies arrive."
	}
	return "Active: " + some(holds) + "."
}

func (s *spokeChecker) localQueues(ctx context.Context, c *check) string {
	present := sets.New[string]()
	err := each(ctx, s.clients.Kueue.KueueV1beta2().LocalQueues("").List, func(queue *kueue.LocalQueue) {
		present.Insert(queue.Namespace + "/" + queue.Name)
	})
	if apierrors.IsForbidden(err) {
		return "Not compared with the hub's: only the role for provisioning may list them."
	}
	if apierrors.IsNotFound(err) || s.failed(c, "list", "localqueues", err) {
		return ""
	}
	wanted := sets.New(s.queues[s.name]...)
	if absent := sets.List(wanted.Difference(present)); len(absent) > 0 {
		c.warning(finding.ReasonQueueMissing, "The spoke lacks the hub's LocalQueues "+some(absent)+", so Kueue "+
			"cannot send their runs there.",
			"Create each with its namespace on the spoke, or set "+syncer.AnnotationProvision+
				`: "true" on the Namespace or a Repository in it.`)
	}
	return fmt.Sprintf("LocalQueues of the hub's that are there too: %d.", len(wanted))
}

var plainUser = regexp.MustCompile(`^[\w:@./-]{1,253}$`)

// user names the kubeconfig's identity, for a command to be pasted. The spoke's answer must be plain for that.
func (s *spokeChecker) user(ctx context.Context) string {
	review, err := s.clients.Kube.AuthenticationV1().SelfSubjectReviews().Create(ctx,
		&authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil || !plainUser.MatchString(review.Status.UserInfo.Username) {
		return "USER"
	}
	return review.Status.UserInfo.Username
}
