package refs

import (
	"reflect"
	"slices"
	"strings"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

func mentionsGitAuth(run *pipelinev1.PipelineRun, refs []Ref) bool {
	name := run.Annotations[keys.GitAuthSecret]
	if !isName(name) {
		return false
	}
	gitAuth := object.ID{Kind: object.Secret, Name: name}
	return slices.ContainsFunc(refs, func(ref Ref) bool { return ref.ID == gitAuth }) ||
		mentions(reflect.ValueOf(&run.Spec), name) ||
		run.Spec.PipelineRef != nil && mentions(reflect.ValueOf(run.Status.PipelineSpec), name)
}

// mentions searches every string under value. Searching the JSON would be shorter, but
// slower, and Tekton fails to marshal a param that has no value.
func mentions(value reflect.Value, name string) bool {
	switch value.Kind() {
	case reflect.String:
		return hasWord(value.String(), name)
	case reflect.Pointer:
		return mentions(value.Elem(), name)
	case reflect.Struct:
		for i := range value.NumField() {
			if mentions(value.Field(i), name) {
				return true
			}
		}
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			return hasWord(string(value.Bytes()), name)
		}
		for i := range value.Len() {
			if mentions(value.Index(i), name) {
				return true
			}
		}
	case reflect.Map:
		for entries := value.MapRange(); entries.Next(); {
			if mentions(entries.Value(), name) {
				return true
			}
		}
	default:
	}
	return false
}

// hasWord reports whether name stands in text other than as a part of a longer name.
func hasWord(text, name string) bool {
	inName := func(at int) bool {
		if at < 0 || at >= len(text) {
			return false
		}
		c := text[at]
		return c == '-' || 'a' <= c && c <= 'z' || '0' <= c && c <= '9'
	}
	for from := 0; ; {
		at := strings.Index(text[from:], name)
		if at < 0 {
			return false
		}
		start, end := from+at, from+at+len(name)
		if !inName(start-1) && !inName(end) {
			return true
		}
		from = end
	}
}
