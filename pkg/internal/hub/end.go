package hub

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

// End fails a hub run. Kueue owns that run, so this is only for one that no spoke
// may be given, and which therefore nothing else can end.
func (h *Client) End(ctx context.Context, run *plan.Run, why message.Message, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	runs := h.Tekton.TektonV1().PipelineRuns(run.Namespace)
	pr, err := runs.Get(ctx, run.Name, metav1.GetOptions{})
	if err != nil || pr.UID != run.UID || pr.IsDone() {
		return err
	}
	if pr.Status.StartTime == nil {
		pr.Status.StartTime = &metav1.Time{Time: now}
	}
	pr.Status.MarkFailed(string(why.Reason), "%s", why.String())
	_, err = runs.UpdateStatus(ctx, pr, metav1.UpdateOptions{})
	return err
}
