package spoke

import (
	"slices"
	"strconv"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// salvageTwin keeps a twin that cannot be decoded, since it still owns its copies. What it has resolved is not known.
func salvageTwin(partial *pipelinev1.PipelineRun, _ *informer.Fault) *Twin {
	twin := TwinOf(partial)
	twin.Resolved = nil
	return twin
}

// Faults tells of the spoke's objects that concern us and cannot be decoded.
func (s *Cache) Faults() []message.Message {
	return s.describe(slices.Concat(s.Twins.Faults(), s.Workloads.Faults(), s.PreSteps.Faults()))
}

// FaultsOf is Faults for what the spoke has of the run with that hub Workload.
func (s *Cache) FaultsOf(workload types.NamespacedName, run Run) []message.Message {
	faults := []*informer.Fault{s.Workloads.Fault(workload.Namespace, workload.Name)}
	for _, twin := range run.Family {
		faults = append(faults, s.Twins.Fault(twin.Namespace, twin.Name))
	}
	for _, step := range run.PreSteps {
		faults = append(faults, s.PreSteps.Fault(step.Namespace, step.Name))
	}
	return s.describe(faults)
}

func (s *Cache) describe(faults []*informer.Fault) (messages []message.Message) {
	for _, fault := range faults {
		if fault != nil {
			messages = append(messages, fault.Message("spoke "+strconv.Quote(s.Name)))
		}
	}
	return messages
}
