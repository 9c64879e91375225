package explain

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	"github.com/tektoncd/pipeline/pkg/apis/config"
	"github.com/tektoncd/pipeline/pkg/apis/pipeline/pod"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/manifest"
	spokedefinitions "github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/definitions"
)

// tektonDefaults is the ConfigMap from which Tekton takes a run's default account and pod template.
const tektonDefaults = "config-defaults"

// fileHub is a hub that is made of documents.
type fileHub struct {
	*manifest.Set
	FileOptions
	// repo is the runs' Repository, or nil.
	repo    *pacv1alpha1.Repository
	gitAuth string

	// byName has the first document of each type and name. byPath has the first of each type under every tail of
	// its file's path.
	byName, byPath map[documentKey]*manifest.Document
	// namespaces has the objects of each namespace, and under "" those that name none.
	namespaces map[string]*namespace
	settings   *settings.Settings
	defaults   *config.Defaults
	faults     []finding.Finding

	// The rest is gathered from run to run.
	used      sets.Set[documentKey]
	inlined   int
	preSteps  map[*pipelinev1.PipelineSpec][]finding.Finding
	permits   permits
	explained map[string]Run
}

type documentKey struct {
	kind reflect.Type
	name string
}

func keyOf(object metav1.Object) documentKey {
	return documentKey{reflect.TypeOf(object), object.GetName()}
}

type namespace struct {
	sources      plan.Sources
	repositories []*plan.Repository
	bindings     []*spokedefinitions.Binding
	// listed are the objects that its policy lists by glob.
	listed map[object.Kind][]*plan.Source
}

func newFileHub(set *manifest.Set, options FileOptions, repo *pacv1alpha1.Repository) *fileHub {
	f := &fileHub{
		Set: set, FileOptions: options, repo: repo, gitAuth: options.Params[paramGitAuth], settings: settings.Default(),
		byName: map[documentKey]*manifest.Document{}, byPath: map[documentKey]*manifest.Document{},
		namespaces: map[string]*namespace{}, used: sets.New[documentKey](),
		preSteps: map[*pipelinev1.PipelineSpec][]finding.Finding{}, permits: permits{}, explained: map[string]Run{},
	}
	for _, document := range set.Documents {
		f.index(document)
	}
	if found, ok := named[*corev1.ConfigMap](f, syncer.SettingsConfigMap); ok {
		parsed, err := settings.Parse(found)
		f.settings = cmp.Or(parsed, f.settings)
		f.addUnreadable(found, err)
	}
	if found, ok := named[*corev1.ConfigMap](f, tektonDefaults); ok {
		var err error
		f.defaults, err = config.NewDefaultsFromConfigMap(found)
		f.addUnreadable(found, err)
	}
	f.checkFolders()
	return f
}

func (f *fileHub) index(document *manifest.Document) {
	key := keyOf(document.Object)
	f.byName[key] = cmp.Or(f.byName[key], document)
	switch typed := document.Object.(type) {
	case *rbacv1.RoleBinding:
		in := f.namespace(typed.Namespace)
		typed.Namespace = cmp.Or(typed.Namespace, f.Namespace)
		if binding := spokedefinitions.BindingOf(typed); binding != nil {
			in.bindings = append(in.bindings, binding)
		}
	case *pipelinev1.Pipeline, *pipelinev1.Task, *pipelinev1beta1.StepAction:
		id := object.ID{Kind: object.Kind(definitionKind(document)), Name: key.name}
		f.namespace(document.Object.GetNamespace()).sources[id] = plan.SourceOf(id.Kind, document.Object)
		for tail, more := filepath.ToSlash(document.File), true; more; _, tail, more = strings.Cut(tail, "/") {
			key.name = tail
			f.byPath[key] = cmp.Or(f.byPath[key], document)
		}
	case *pacv1alpha1.Repository:
		// The others matter only for the Secrets that they guard.
		repo, in := plan.RepositoryOf(typed), f.namespace(typed.Namespace)
		if len(repo.Guarded) > 0 || f.repo != nil && f.repo.Name == repo.Name {
			in.repositories = append(in.repositories, repo)
		}
	case runtime.Object:
		if o := object.From(typed); o != nil {
			f.namespace(document.Object.GetNamespace()).sources[o.Key().ID] = plan.SourceOf(o.Kind, document.Object)
		}
	}
}

func (f *fileHub) namespace(name string) *namespace {
	if f.namespaces[name] == nil {
		f.namespaces[name] = &namespace{sources: plan.Sources{}, listed: map[object.Kind][]*plan.Source{}}
	}
	return f.namespaces[name]
}

// named finds the first object of a type and name.
func named[T metav1.Object](f *fileHub, name string) (found T, ok bool) {
	if document := f.byName[documentKey{reflect.TypeFor[T](), name}]; document != nil {
		return document.Object.(T), true
	}
	return found, false
}

// onlyNamespace gives the name of the files' Namespace, if they have just one.
func onlyNamespace(set *manifest.Set) string {
	if all := manifest.All[*corev1.Namespace](set); len(all) == 1 {
		return all[0].Name
	}
	return ""
}

func (f *fileHub) addUnreadable(config *corev1.ConfigMap, err error) {
	if err != nil {
		f.faults = append(f.faults, finding.Finding{Severity: finding.Problem, Reason: syncer.ReasonSettingsInvalid,
			Message: fmt.Sprintf("ConfigMap %q cannot be read, so the defaults were used. %v", config.Name, err)})
	}
}

// setDefaults does what Tekton's webhook does on the hub. It reports whether the run's account is a guess.
func (f *fileHub) setDefaults(pr *pipelinev1.PipelineRun) (guessed bool) {
	template := &pr.Spec.TaskRunTemplate
	if f.defaults != nil {
		template.ServiceAccountName = cmp.Or(template.ServiceAccountName, f.defaults.DefaultServiceAccount)
		template.PodTemplate = pod.MergePodTemplateWithDefault(template.PodTemplate, f.defaults.DefaultPodTemplate)
	}
	return f.defaults == nil && template.ServiceAccountName == ""
}

// findings tells what is wrong with the files themselves.
func (f *fileHub) findings() (findings []finding.Finding) {
	for _, ignored := range f.Ignored {
		findings = append(findings,
			finding.Finding{Severity: finding.Warning, Reason: finding.ReasonIgnoredInFile, Message: ignored})
	}
	var unused []string
	for _, document := range f.Documents {
		if kind := definitionKind(document); kind != "" && !f.used.Has(keyOf(document.Object)) {
			unused = append(unused, kind+" "+message.Quote(document.Object.GetName()))
		}
	}
	if len(unused) > 0 {
		findings = append(findings, finding.Finding{Severity: finding.OK,
			Message: "No run was seen to use these: " + message.Enumerate(unused) + "."})
	}
	findings = shorten(append(findings, f.faults...))
	for i := range findings {
		findings[i].Message = manifest.Restore(findings[i].Message)
	}
	return findings
}

// snapshot also tells the run which Repository is its own.
func (f *fileHub) snapshot(r *Run, run *plan.Run, byPaC bool) (plan.Snapshot, knowledge) {
	own, shared := f.namespace(run.Namespace), f.namespace("")
	s := plan.Snapshot{Settings: f.settings, Repositories: slices.Concat(own.repositories, shared.repositories)}
	s.Namespace = plan.NamespaceOf(&metav1.ObjectMeta{Name: run.Namespace})
	namespace, hasNamespace := named[*corev1.Namespace](f, run.Namespace)
	if hasNamespace {
		s.Namespace = plan.NamespaceOf(namespace)
	}
	r.Fork = run.Fork
	switch {
	case f.repo != nil:
		r.Repository, run.Repository = message.Shorten(f.repo.Name, maxName), f.repo.Name
	case byPaC:
		// An empty one, so that remedies point at it.
		empty := &plan.Repository{Name: run.Repository, Layer: policy.Layer{Holder: "the Repository"}}
		s.Repositories = append(s.Repositories, empty)
		r.add(finding.OK, "", "The files have no Repository, so what it permits is not known. Add it with -f.", "")
	}
	catalog := &fileCatalog{own: own, shared: shared, gitAuth: run.GitAuth, policy: s.PolicyFor(run.Repository)}
	s.Sources = catalog
	for _, key := range f.settings.GlobalRepositories {
		if global, ok := named[*pacv1alpha1.Repository](f, key.Name); ok && global.Namespace == key.Namespace {
			inherit(s.Repositories, global)
		}
	}
	// Files have no status, so they cannot show that a run has finished.
	if owner, owned := s.GitAuthOwner(run); owned && byPaC {
		run.RerunOf = owner.UID
		r.add(finding.OK, "", fmt.Sprintf("Its git-auth Secret belongs to the run %s, which is taken to be a finished "+
			"run of the same Repository.", message.Quote(owner.Name)), "")
	}
	if catalog.policy.HasGlob() {
		r.add(finding.OK, "", "The policy lists objects by glob. The hub may have more that match than are shown here.", "")
	}
	seen := func(id object.ID) bool { return catalog.find(id) != nil }
	s.AppKeys = f.settings.GitHosts.AppSecretsIn(run.Namespace)
	_, hasSettings := named[*corev1.ConfigMap](f, syncer.SettingsConfigMap)
	wholePolicy := f.repo != nil || !byPaC && hasNamespace
	return s, knowledge{wholePolicy: wholePolicy, tokenPolicy: wholePolicy && hasNamespace && hasSettings, seen: seen}
}

// addRoles tells of the roles that the files give to a run's accounts, which no run takes along.
func (f *fileHub) addRoles(r *Run, p *plan.Plan, namespace string) {
	bindings := slices.Concat(f.namespace(namespace).bindings, f.namespace("").bindings)
	for _, account := range p.Found.Accounts {
		if roles := spokedefinitions.RolesOf(bindings, account); len(roles) > 0 {
			r.add(finding.Warning, syncer.ReasonNotOnSpoke, fmt.Sprintf("ServiceAccount %q is bound to %s, which no run "+
				"takes to a spoke.", account, message.Shorten(message.Enumerate(roles), maxQuoted)), spokedefinitions.BindThem)
		}
	}
}

// inherit gives Repositories the credentials of Pipelines-as-Code's global one.
func inherit(repos []*plan.Repository, global *pacv1alpha1.Repository) {
	from := plan.RepositoryOf(global)
	for i, repo := range repos {
		repos[i] = repo.Inheriting(from)
	}
}

// fileCatalog has what the files give for one namespace, and whatever else is asked of it.
type fileCatalog struct {
	own, shared *namespace
	gitAuth     string
	policy      policy.Policy
}

func (c *fileCatalog) find(id object.ID) *plan.Source {
	return cmp.Or(c.own.sources[id], c.shared.sources[id])
}

func (c *fileCatalog) Get(id object.ID) *plan.Source {
	return cmp.Or(c.find(id), assumed{gitAuth: c.gitAuth}.Get(id))
}

// List goes through the objects once for all the runs of a namespace, which have one policy. It leaves out
// those that the planner would, and stops once a run would have too many.
func (c *fileCatalog) List(kind object.Kind) []*plan.Source {
	listed, done := c.own.listed[kind]
	if done {
		return listed
	}
	for _, source := range slices.Concat(c.own.sources.List(kind), c.shared.sources.List(kind)) {
		id := object.ID{Kind: kind, Name: source.Name}
		if len(listed) <= 2*plan.MaxObjects && !source.MadeByPaC && c.policy.Lists(id) {
			listed = append(listed, source)
		}
	}
	c.own.listed[kind] = listed
	return listed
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
