package doctor

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	syncerv1alpha1 "github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// status tells what Kueue and the controller see. They reach the spoke from the hub's
// network, not from this machine, so their word may soften one of the earlier findings.
func (v *visit) status(ctx context.Context, c *check, cluster *kueue.MultiKueueCluster, earlier []Finding) string {
	c.inactive(cluster.Status.Conditions, finding.ReasonClusterInactive, "MultiKueueCluster", v.name)
	spoke, err := v.Syncer.SyncerV1alpha1().Spokes().Get(ctx, v.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || c.failed(err, "get Spoke "+v.name) {
		return ""
	}
	available := meta.FindStatusCondition(spoke.Status.Conditions, syncerv1alpha1.ConditionAvailable)
	switch {
	case available == nil:
		return ""
	case available.Status != metav1.ConditionTrue:
		if !slices.ContainsFunc(earlier, func(f Finding) bool { return f.Severity == finding.Problem }) {
			c.addNote(finding.Problem, message.New(syncer.Reason(available.Reason), "The controller reports: %s", available.Message))
		}
		return ""
	}
	if i := slices.IndexFunc(earlier, func(f Finding) bool { return f.Reason == syncer.ReasonSpokeUnreachable }); i >= 0 && v.leading {
		earlier[i].Severity = finding.Unchecked
		earlier[i].Fix = "The controller last found it available, so the fault may lie between this machine and the spoke. Run doctor from the hub's network."
	}
	// Of a spoke that was not checked from here, the controller's findings are all there is.
	if degraded := meta.FindStatusCondition(spoke.Status.Conditions, syncerv1alpha1.ConditionDegraded); !v.answers && degraded != nil && degraded.Status == metav1.ConditionTrue &&
		!slices.ContainsFunc(earlier, func(f Finding) bool { return string(f.Reason) == degraded.Reason }) {
		c.addNote(finding.Warning, message.New(syncer.Reason(degraded.Reason), "The controller reports: %s", degraded.Message))
	}
	return fmt.Sprintf("The controller last reported it available. Runs: %d. Copies: %d.", spoke.Status.Runs, spoke.Status.Copies)
}
