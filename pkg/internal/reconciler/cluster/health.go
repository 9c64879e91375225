package cluster

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// health is what stops all delivery to a spoke, and what else needs attention. Either may be empty.
type health struct{ unavailable, degraded object.Note }

func (h health) conditions() []metav1.Condition {
	var syncing, broken object.Note
	if h.unavailable.Reason == syncer.ReasonSpokeSyncing {
		syncing = h.unavailable
	} else {
		broken = h.unavailable
	}
	return []metav1.Condition{
		condition(v1alpha1.ConditionAvailable, metav1.ConditionFalse, h.unavailable, metav1.ConditionTrue),
		condition(v1alpha1.ConditionProgressing, metav1.ConditionTrue, syncing, metav1.ConditionFalse),
		condition(v1alpha1.ConditionDegraded, metav1.ConditionTrue, cmp.Or(broken, h.degraded), metav1.ConditionFalse),
	}
}

func condition(kind string, troubled metav1.ConditionStatus, trouble object.Note, otherwise metav1.ConditionStatus) metav1.Condition {
	if trouble.Reason == "" {
		return metav1.Condition{Type: kind, Status: otherwise, Reason: string(syncer.ReasonHealthy)}
	}
	return metav1.Condition{Type: kind, Status: troubled, Reason: string(trouble.Reason), Message: object.Shorten(trouble.Message, 2048)}
}

func credentialsWarning(spoke string, end, now time.Time, soon time.Duration) object.Note {
	switch at := end.UTC().Format(time.RFC3339); {
	case end.IsZero() || end.Sub(now) >= soon:
		return object.Note{}
	case end.After(now):
		return object.Notef(syncer.ReasonExpiring, "The kubeconfig of spoke %q expires at %s. Replace it before then.", spoke, at)
	default:
		return object.Notef(syncer.ReasonExpired, "The kubeconfig of spoke %q expired at %s. Replace it.", spoke, at)
	}
}
