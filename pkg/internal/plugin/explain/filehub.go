package explain

import (
	"cmp"
	"fmt"

	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/manifest"
)

// fileHub is a hub that is made of documents.
type fileHub struct {
	*manifest.Set
	FileOptions
	// repo is the runs' Repository, or nil.
	repo    *pacv1alpha1.Repository
	gitAuth string
}

// onlyNamespace gives the name of the files' Namespace, if they have just one.
func onlyNamespace(set *manifest.Set) string {
	if all := manifest.All[*corev1.Namespace](set); len(all) == 1 {
		return all[0].Name
	}
	return ""
}

func (f *fileHub) settings() (*settings.Settings, error) {
	config, found := named[*corev1.ConfigMap](f.Set, syncer.SettingsConfigMap)
	if !found {
		return settings.Default(), nil
	}
	parsed, err := settings.Parse(config)
	return cmp.Or(parsed, settings.Default()), err
}

// findings tells what is wrong with the files themselves.
func (f *fileHub) findings() []finding.Finding {
	const most = 20
	var findings []finding.Finding
	for i, ignored := range f.Ignored[:min(len(f.Ignored), most+1)] {
		if i == most {
			ignored = fmt.Sprintf("There are %d more like these.", len(f.Ignored)-most)
		}
		findings = append(findings, finding.Finding{Severity: finding.Warning, Reason: finding.ReasonIgnoredInFile,
			Message: manifest.Restore(ignored)})
	}
	if _, err := f.settings(); err != nil {
		findings = append(findings, finding.Finding{Severity: finding.Problem, Reason: syncer.ReasonSettingsInvalid,
			Message: fmt.Sprintf("ConfigMap %q cannot be read, so the defaults were used. %v", syncer.SettingsConfigMap, err)})
	}
	return findings
}

// snapshot also tells the run which Repository is its own. Its second result reports whether an object is in the files.
func (f *fileHub) snapshot(r *Run, run *plan.Run, byPaC bool) (plan.Snapshot, func(object.ID) bool) {
	sources := assumed{Sources: plan.Sources{}, gitAuth: run.GitAuth}
	s := plan.Snapshot{Namespace: plan.NamespaceOf(&metav1.ObjectMeta{Name: run.Namespace}), Sources: sources}
	s.Settings, _ = f.settings()
	for _, document := range f.Documents {
		if cmp.Or(document.Object.GetNamespace(), run.Namespace) != run.Namespace {
			continue
		}
		switch typed := document.Object.(type) {
		case *corev1.Namespace:
			if typed.Name == run.Namespace {
				s.Namespace = plan.NamespaceOf(typed)
			}
		case *pacv1alpha1.Repository:
			s.Repositories = append(s.Repositories, plan.RepositoryOf(typed))
		case runtime.Object:
			if o := object.From(typed); o != nil {
				sources.Sources[o.Key().ID] = plan.SourceOf(o.Kind, document.Object)
			}
		}
	}

	switch {
	case f.repo != nil:
		run.Repository = f.repo.Name
	case byPaC:
		// An empty one, so that remedies point at it.
		empty := &plan.Repository{Name: run.Repository, Layer: policy.Layer{Holder: "the Repository"}}
		s.Repositories = append(s.Repositories, empty)
		r.add(finding.OK, "", "The files have no Repository, so what it permits is not known. Add it with -f.", "")
	}
	if s.PolicyFor(run.Repository).HasGlob() {
		r.add(finding.OK, "", "The policy lists objects by glob. The hub may have more that match than are shown here.", "")
	}
	return s, func(id object.ID) bool { return sources.Sources[id] != nil }
}

// assumed is a catalog that has whatever is asked of it.
type assumed struct {
	plan.Sources
	gitAuth string
}

func (a assumed) Get(id object.ID) *plan.Source {
	isGitAuth := id == object.ID{Kind: object.Secret, Name: a.gitAuth}
	return cmp.Or(a.Sources[id], &plan.Source{Name: id.Name, MadeByPaC: isGitAuth})
}
