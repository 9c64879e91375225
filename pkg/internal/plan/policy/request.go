package policy

import (
	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// Request is what a run's annotations ask for. It permits nothing.
type Request struct {
	Objects []object.ID
	// Invalid says which requests cannot be read. They refuse the run.
	Invalid  []message.Message
	Warnings []message.Message
}

// ParseRequest reads a PipelineRun's annotations.
func ParseRequest(annotations map[string]string) Request {
	request := Request{Warnings: strayWarnings("the PipelineRun", annotations, syncer.AnnotationSecrets,
		syncer.AnnotationConfigMaps)}
	read := func(kind object.Kind, key string) {
		names, err := ParseNames(annotations[key])
		if err != nil {
			request.Invalid = append(request.Invalid,
				message.New(syncer.ReasonInvalidRequest, "%s on the PipelineRun cannot be read: %v.", key, err))
		}
		for _, name := range names {
			request.Objects = append(request.Objects, object.ID{Kind: kind, Name: name})
		}
	}
	read(object.Secret, syncer.AnnotationSecrets)
	read(object.ConfigMap, syncer.AnnotationConfigMaps)
	return request
}

// ParseDeny reads a source's annotations. A value that cannot be read denies.
func ParseDeny(id object.ID, annotations map[string]string) (denied bool, warnings []message.Message) {
	if len(annotations) == 0 {
		return false, nil
	}
	// A hub may be another hub's spoke, and then has our record of links.
	warnings = strayWarnings(id.String(), annotations, syncer.AnnotationDeny, syncer.AnnotationLinks)
	text, set := annotations[syncer.AnnotationDeny]
	if !set {
		return false, warnings
	}
	denied, err := ParseBool(text)
	if err != nil {
		return true, append(warnings, unreadable(syncer.AnnotationDeny+" on "+id.String(), "it stays on the hub", err))
	}
	return denied, warnings
}
