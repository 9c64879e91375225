package doctor

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/rbac"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

const (
	// hubTaskRunsPolicy names both the ValidatingAdmissionPolicy and its binding.
	hubTaskRunsPolicy = "tekton-syncer-hub-taskruns"
	hubTaskRunsFix    = "Run `kubectl apply -f config/optional/hub-taskruns.yaml`."
)

// hubReports finds what keeps reports from being written. Runs are served all the same, so those are warnings.
func (d *doctor) hubReports(ctx context.Context, c *check) string {
	if !d.settings.RunReports || d.account() == "" {
		return ""
	}
	d.checkReportsServed(ctx, c, "Run `kubectl apply -f config/300-runreport.yaml`.")
	lacks := func(needed []rbac.Right, fix string) {
		missing, err := rbac.MissingFor(ctx, d.Kube, rbac.ServiceAccount(d.SystemNamespace, d.account()), needed)
		// The check of rights has told of an error.
		if err == nil && len(missing) > 0 {
			c.warning(finding.ReasonHubForbidden,
				fmt.Sprintf("ServiceAccount %q may not %s.", d.account(), spellRights(missing)), fix)
		}
	}
	lacks(rbac.Only(rbac.Hub(d.SystemNamespace), rbac.Reports), "Restore its roles with "+installFix+".")
	if d.settings.HubTaskRuns {
		lacks(rbac.HubTaskRunRights(), hubTaskRunsFix)
		d.checkTaskRunPolicy(ctx, c)
	}
	return ""
}

func (d *doctor) checkReportsServed(ctx context.Context, c *check, fix string) {
	served, err := serves(ctx, d.Kube.CoreV1().RESTClient(), v1alpha1.SchemeGroupVersion.String(), "runreports")
	if !c.failed(err, "list the hub's APIs") && !served {
		c.warning(syncer.ReasonCRDMissing, "The hub has no CRD for RunReports, so none is written.", fix)
	}
}

func (d *doctor) checkTaskRunPolicy(ctx context.Context, c *check) {
	admission := d.Kube.AdmissionregistrationV1()
	_, err := admission.ValidatingAdmissionPolicies().Get(ctx, hubTaskRunsPolicy, metav1.GetOptions{})
	if err == nil {
		_, err = admission.ValidatingAdmissionPolicyBindings().Get(ctx, hubTaskRunsPolicy, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		c.warning(finding.ReasonTaskRunsUnguarded, "hub-taskruns is on, and no policy holds the controller to "+
			"TaskRuns that cannot run. Its right to create them amounts to running pods on the hub.", hubTaskRunsFix)
	} else {
		c.failed(err, "get ValidatingAdmissionPolicy "+hubTaskRunsPolicy)
	}
}

// spokeReports says what the reports of this spoke's runs will lack. To give no logs is a choice, and no mistake.
func (s *spokeChecker) spokeReports(ctx context.Context, c *check) string {
	if !s.settings.RunReports {
		return ""
	}
	missing, err := rbac.Missing(ctx, s.clients.Kube, rbac.SpokeLogTails())
	switch tasks := rbac.Only(missing, rbac.Reports); {
	case s.failed(c, "create", "selfsubjectaccessreviews", err):
	case len(tasks) > 0:
		c.warning(syncer.ReasonSpokeForbidden, "The kubeconfig's identity may not "+spellRights(tasks)+".",
			"On the spoke, apply config/spoke/role.yaml again.")
	case len(missing) > 0 && s.settings.LogTailLines > 0:
		return "No failed step's log is kept, unless a namespace binds config/spoke/report-role.yaml for itself."
	}
	return ""
}
