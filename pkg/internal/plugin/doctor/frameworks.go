package doctor

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// watched gives, for each of Kueue's frameworks, the path that MultiKueue watches on every spoke and, if that is
// later than 0.15, the release from which it does. Kueue's own registry would bring in each framework's module.
var watched = map[string]struct{ path, since string }{
	"batch/job":                                {path: "/apis/batch/v1/jobs"},
	"pod":                                      {path: "/api/v1/pods"},
	"statefulset":                              {"/apis/apps/v1/statefulsets", "0.16"},
	"jobset.x-k8s.io/jobset":                   {path: "/apis/jobset.x-k8s.io/v1alpha2/jobsets"},
	"kubeflow.org/jaxjob":                      {path: "/apis/kubeflow.org/v1/jaxjobs"},
	"kubeflow.org/mpijob":                      {path: "/apis/kubeflow.org/v2beta1/mpijobs"},
	"kubeflow.org/paddlejob":                   {path: "/apis/kubeflow.org/v1/paddlejobs"},
	"kubeflow.org/pytorchjob":                  {path: "/apis/kubeflow.org/v1/pytorchjobs"},
	"kubeflow.org/tfjob":                       {path: "/apis/kubeflow.org/v1/tfjobs"},
	"kubeflow.org/xgboostjob":                  {path: "/apis/kubeflow.org/v1/xgboostjobs"},
	"leaderworkerset.x-k8s.io/leaderworkerset": {"/apis/leaderworkerset.x-k8s.io/v1/leaderworkersets", "0.17"},
	"ray.io/raycluster":                        {path: "/apis/ray.io/v1/rayclusters"},
	"ray.io/rayjob":                            {path: "/apis/ray.io/v1/rayjobs"},
	"ray.io/rayservice":                        {"/apis/ray.io/v1/rayservices", "0.17"},
	"trainer.kubeflow.org/trainjob":            {path: "/apis/trainer.kubeflow.org/v1alpha1/trainjobs"},
	"workload.codeflare.dev/appwrapper":        {path: "/apis/workload.codeflare.dev/v1beta2/appwrappers"},
}

// watches gives the path of each enabled framework. The other checks cover PipelineRuns.
func (k *kueueSetup) watches() map[string]string {
	paths := map[string]string{}
	enabled := ptr.Deref(k.Integrations, kueueconfig.Integrations{}).Frameworks
	if len(enabled) == 0 {
		enabled = []string{"batch/job"}
	}
	for _, name := range enabled {
		if w, ok := watched[name]; ok && (w.since == "" || !k.within("0.0", w.since)) {
			paths[name] = w.path
		}
	}
	return paths
}

// frameworks opens the watches that the hub's Kueue does. It gives up a spoke where one of them fails.
func (s *spokeChecker) frameworks(ctx context.Context, c *check) string {
	if s.kueue == nil {
		return ""
	}
	var absent, forbidden []string
	watches := s.kueue.watches()
	for _, name := range slices.Sorted(maps.Keys(watches)) {
		// The selector keeps the spoke from sending what it has.
		stream, err := s.clients.Kube.CoreV1().RESTClient().Get().AbsPath(watches[name]).
			Param("watch", "true").Param("labelSelector", kueue.MultiKueueOriginLabel+"=doctor").Stream(ctx)
		switch {
		case apierrors.IsNotFound(err):
			absent = append(absent, name)
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, name)
		case s.failed(c, "watch", path.Base(watches[name]), err):
			return ""
		default:
			_ = stream.Close()
		}
	}
	report := func(names []string, cause, remedy string) {
		if len(names) > 0 {
			c.problem(finding.ReasonKueueMisconfigured,
				fmt.Sprintf("The hub's Kueue cannot connect, since it has frameworks enabled %s: %s.", cause,
					strings.Join(names, ", ")),
				fmt.Sprintf("Take them out of the hub's %s and restart Kueue, or %s.", s.kueue.where, remedy))
		}
	}
	report(absent, "that the spoke does not serve", "install their CRDs on the spoke")
	report(forbidden, "that the kubeconfig's identity may not watch", "grant that on the spoke, which needs their CRDs too")
	return ""
}
