package plan

import (
	"encoding/json"
	"strings"

	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
)

// PreStepRequests reads a pre-step's params. Its error is a message.Message. What a finished
// pre-step asked for stays on the spoke, but holds up no other pre-step.
func PreStepRequests(run *pipelinev1beta1.CustomRun) ([]refs.Ref, error) {
	if embedded := run.Spec.CustomSpec; embedded != nil && len(embedded.Spec.Raw) > 0 {
		var fields map[string]json.RawMessage
		if json.Unmarshal(embedded.Spec.Raw, &fields) != nil || len(fields) > 0 {
			return nil, message.New(syncer.ReasonInvalidRequest, "%s takes no taskSpec.spec.", syncer.PreStepKind).
				WithFix("Name what it needs in the params %s and %s.", syncer.ParamSecrets, syncer.ParamConfigMaps)
		}
	}
	var requests []refs.Ref
	for _, param := range run.Spec.Params {
		kind, known := refs.RequestKinds[param.Name]
		if !known {
			return nil, message.New(syncer.ReasonInvalidRequest,
				"%s is not a param of %s.", message.Quote(param.Name), syncer.PreStepKind).
				WithFix("Did you mean %s?", policy.Nearest(param.Name, []string{syncer.ParamSecrets, syncer.ParamConfigMaps}))
		}
		if param.Value.Type == pipelinev1beta1.ParamTypeObject {
			return nil, message.New(syncer.ReasonInvalidRequest, "The pre-step's param %s is an object.", param.Name).
				WithFix("Give it an array or a string of names.")
		}
		names, err := policy.ParseNames(param.Value.StringVal + strings.Join(param.Value.ArrayVal, "\n"))
		if err != nil {
			return nil, message.New(syncer.ReasonInvalidRequest, "The pre-step's param %s cannot be read: %v.", param.Name, err)
		}
		for _, name := range names {
			requests = append(requests, refs.Ref{ID: object.ID{Kind: kind, Name: name},
				Where: "the pre-step's param " + param.Name, Optional: run.IsDone()})
		}
	}
	return requests, nil
}
