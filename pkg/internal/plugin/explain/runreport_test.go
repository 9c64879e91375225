package explain

import (
	"testing"
	"time"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

func TestATokenThatRunsOutInTheQueueIsNamed(t *testing.T) {
	created := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		installation string
		// started is zero for a run that is still queued.
		age, started time.Duration
		want         syncer.Reason
	}{
		"young":           {"1", 30 * time.Minute, 0, ""},
		"nearly an hour":  {"1", 50 * time.Minute, 0, syncer.ReasonExpiring},
		"past the hour":   {"1", 61 * time.Minute, 0, syncer.ReasonExpired},
		"started in time": {"1", 3 * time.Hour, time.Minute, ""},
		"started late":    {"1", 3 * time.Hour, 2 * time.Hour, syncer.ReasonExpired},
		"no GitHub App":   {"", 3 * time.Hour, 0, ""},
	} {
		pr := &pipelinev1.PipelineRun{ObjectMeta: metav1.ObjectMeta{
			CreationTimestamp: metav1.NewTime(created),
			Annotations:       map[string]string{keys.GitAuthSecret: "pac-gitauth-a", keys.InstallationID: tc.installation},
		}}
		if tc.started > 0 {
			pr.Status.StartTime = new(metav1.NewTime(created.Add(tc.started)))
		}
		if got := tokenExpiry(pr, created.Add(tc.age)); got.Reason != tc.want {
			t.Errorf("%s: got %+v, want %q", name, got, tc.want)
		}
	}
}
