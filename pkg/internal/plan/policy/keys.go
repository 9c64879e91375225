package policy

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// Prefix starts each of our annotations.
const Prefix = syncer.GroupName + "/"

// LayerKeys are the annotations of a Repository, a Namespace or the fleet.
var LayerKeys = []string{
	syncer.AnnotationSecrets, syncer.AnnotationConfigMaps, syncer.AnnotationAllowSecrets,
	syncer.AnnotationForkSecrets, syncer.AnnotationClusters, syncer.AnnotationProvision,
	syncer.AnnotationGitToken, syncer.AnnotationGitTokenRepos,
}

var allKeys = append(slices.Clone(LayerKeys), syncer.AnnotationDeny)

// Nearest gives the known word that is most like the typed one.
func Nearest(typed string, known []string) string {
	typed = strings.ToLower(message.Shorten(typed, 100))
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(typed, a) - levenshtein.ComputeDistance(typed, b)
	})
}

// strayKeys gives the first few annotations that have our prefix and are not among the known ones.
func strayKeys(annotations map[string]string, known ...string) []string {
	const most = 8
	var stray []string
	for key := range annotations {
		// The API server takes a prefix in any letter case.
		if len(key) >= len(Prefix) && strings.EqualFold(key[:len(Prefix)], Prefix) && !slices.Contains(known, key) {
			stray = append(stray, key)
		}
	}
	slices.Sort(stray)
	return stray[:min(len(stray), most)]
}

// strayWarnings warns of annotations with our prefix that mean nothing on this holder.
func strayWarnings(holder string, annotations map[string]string, known ...string) []message.Message {
	var warnings []message.Message
	for _, key := range strayKeys(annotations, known...) {
		warnings = append(warnings, strayWarning(holder, key))
	}
	return warnings
}

func strayWarning(holder, key string) message.Message {
	if slices.Contains(allKeys, key) {
		return message.New(syncer.ReasonUnknownAnnotation, "%s on %s has no effect there.", key, holder).
			WithFix("It belongs on %s.", home(key))
	}
	return message.New(syncer.ReasonUnknownAnnotation,
		"%s on %s is not a known annotation and has no effect.", message.Quote(key), holder).
		WithFix("Did you mean %s?", Nearest(key, allKeys))
}

func home(key string) string {
	if key == syncer.AnnotationDeny {
		return "a Secret, ConfigMap or ServiceAccount"
	}
	if key == syncer.AnnotationGitTokenRepos {
		return "a Namespace"
	}
	return "a Repository or Namespace"
}
