package runreport

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report"
)

// audit logs what the run got, unless that has been logged already. After a restart the stored report tells.
func (p *pass) audit(ctx context.Context, stored, wanted report.Status) {
	if p.rec.audited == "" && stored.Spoke == wanted.Spoke && delivered(stored).Status != metav1.ConditionUnknown {
		p.rec.audited = auditedPart(stored)
	}
	if part := auditedPart(wanted); part != p.rec.audited {
		p.rec.audited = part
		audit(ctx, p.rec.run, wanted)
	}
}

func auditedPart(s report.Status) string {
	got, refused, lacked := report.Summary(s)
	return fmt.Sprintln(got, refused, lacked)
}

// audit takes the spoke from the context's logger.
func audit(ctx context.Context, run report.Run, s report.Status) {
	got, refused, lacked := report.Summary(s)
	logging.FromContext(ctx).Infow("audit", "action", "run", "namespace", run.Namespace, "run", run.Name,
		"uid", run.UID, "reason", delivered(s).Reason, "got", got, "refused", refused, "lacked", lacked)
}
