package doctor

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	syncerv1alpha1 "github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// status tells what Kueue and the controller see. They reach the spoke from the hub's
// network, not from this machine, so what they report may soften one of the earlier findings.
func (s *spokeChecker) status(ctx context.Context, c *check) string {
	c.inactive(s.cluster.Status.Conditions, finding.ReasonClusterInactive, "MultiKueueCluster", s.name)
	spoke, err := s.Syncer.SyncerV1alpha1().Spokes().Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || c.failed(err, "get Spoke "+s.name) {
		return ""
	}
	available := meta.FindStatusCondition(spoke.Status.Conditions, syncerv1alpha1.ConditionAvailable)
	if available == nil || available.Status != metav1.ConditionTrue {
		explained := slices.ContainsFunc(s.findings, func(f Finding) bool { return f.Severity == finding.Problem })
		if available != nil && !explained {
			c.addMessage(finding.Problem, finding.Reported(available))
		}
		return ""
	}
	if i := s.indexOf(syncer.ReasonSpokeUnreachable); i >= 0 && s.leading {
		s.findings[i].Severity = finding.Unchecked
		s.findings[i].Fix = "The controller last found it available, so the fault may lie between this machine and " +
			"the spoke. Run doctor from the hub's network."
	}
	// Of a spoke that was not checked from here, the controller's findings are all there is.
	if !s.answers && meta.IsStatusConditionTrue(spoke.Status.Conditions, syncerv1alpha1.ConditionDegraded) {
		degraded := finding.Reported(meta.FindStatusCondition(spoke.Status.Conditions, syncerv1alpha1.ConditionDegraded))
		if s.indexOf(degraded.Reason) < 0 {
			c.addMessage(finding.Warning, degraded)
		}
	}
	return fmt.Sprintf("The controller last reported it available. Runs: %d. Copies: %d.", spoke.Status.Runs,
		spoke.Status.Copies)
}

func (s *spokeChecker) indexOf(reason syncer.Reason) int {
	return slices.IndexFunc(s.findings, func(f Finding) bool { return f.Reason == reason })
}
