package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// unread reports whether a read of the hub failed, and if so says, once, what follows from that.
func (l *liveRun) unread(err error, action, effect string) bool {
	if err == nil {
		return false
	}
	l.blind = true
	f := finding.Finding{Severity: finding.Unchecked, Message: fmt.Sprintf("You may not %s, so %s.", action, effect)}
	if !apierrors.IsForbidden(err) {
		f.Message, f.Fix = fmt.Sprintf("Could not %s, so %s: %v.", action, effect, err), "Run `kubectl syncer doctor`."
	}
	if !slices.Contains(l.out.Findings, f) {
		l.out.Findings = append(l.out.Findings, f)
	}
	return true
}

// snapshot is the controller's, as far as the user may read it. It also finds out whether the run is a rerun.
func (l *liveRun) snapshot(ctx context.Context, run *plan.Run) (plan.Snapshot, knowledge) {
	const effect = "what it permits or forbids is not known"
	sources := &liveCatalog{ctx: ctx, liveRun: l, gitAuth: run.GitAuth, read: plan.Sources{}}
	s := plan.Snapshot{Sources: sources, Namespace: plan.NamespaceOf(&metav1.ObjectMeta{Name: run.Namespace})}
	known := knowledge{wholePolicy: true, seen: func(id object.ID) bool { _, read := sources.read[id]; return read }}

	var err error
	s.Settings, err = l.Settings(ctx)
	if m, wrong := errors.AsType[message.Message](err); wrong {
		l.out.add(finding.Problem, m.Reason, m.String(),
			"Correct it. The controller may still have its last good settings; the verdicts here use the defaults.")
	} else {
		l.unread(err, "get ConfigMap "+syncer.SettingsConfigMap+" in namespace "+l.SystemNamespace, effect)
	}
	known.wholePolicy = err == nil

	namespace, err := l.Kube.CoreV1().Namespaces().Get(ctx, run.Namespace, metav1.GetOptions{})
	if l.unread(err, "get Namespace "+run.Namespace, effect) {
		known.wholePolicy = false
	} else {
		s.Namespace = plan.NamespaceOf(namespace)
	}

	switch repos, err := l.PaC.PipelinesascodeV1alpha1().Repositories(run.Namespace).List(ctx, metav1.ListOptions{}); {
	case apierrors.IsNotFound(err): // Pipelines-as-Code is not installed.
	case l.unread(err, "list Repositories in its namespace", "what they permit or forbid is not known"):
		known.wholePolicy = false
		if layer := policy.ParseLayer("Repository "+message.Quote(run.Repository), nil); run.Repository != "" {
			s.Repositories = []*plan.Repository{{Name: run.Repository, Layer: layer}}
		}
	default:
		for i := range repos.Items {
			s.Repositories = append(s.Repositories, plan.RepositoryOf(&repos.Items[i]))
		}
	}
	if slices.ContainsFunc(s.Repositories, func(r *plan.Repository) bool { return r.Name == run.Repository }) {
		l.out.Repository = run.Repository
	}

	for _, key := range s.Settings.GlobalRepositories {
		// Few may read it, and it only keeps back credentials that no run should name.
		global, err := l.PaC.PipelinesascodeV1alpha1().Repositories(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err == nil {
			inherit(s.Repositories, global)
		}
	}
	if owner, owned := s.GitAuthOwner(run); owned {
		earlier, err := l.Tekton.TektonV1().PipelineRuns(run.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err == nil && earlier.UID == owner.UID && run.Reruns(earlier) {
			run.RerunOf = owner.UID
		} else if !apierrors.IsNotFound(err) {
			l.unread(err, "get the run that owns its git-auth Secret", "it is not known whether this is a rerun")
		}
	}

	if run.Namespace == l.KueueNamespace || run.Namespace == l.SystemNamespace {
		clusters, err := l.Kueue.KueueV1beta2().MultiKueueClusters().List(ctx, metav1.ListOptions{})
		if !l.unread(err, "list MultiKueueClusters", "kubeconfigs look like other Secrets") {
			for i := range clusters.Items {
				l.GuardCredentials(&s, run.Namespace, []*hub.Cluster{hub.ClusterOf(&clusters.Items[i])}, nil)
			}
		}
	}
	s.AppKeys, s.RepositoriesAt = s.Settings.GitHosts.AppSecretsIn(run.Namespace), l.repositoriesAt(ctx, s.Repositories)
	known.tokenPolicy = known.wholePolicy
	return s, known
}

// liveCatalog reads the objects that the planner asks about, without their values.
type liveCatalog struct {
	ctx context.Context // The planner's questions carry none.
	*liveRun
	gitAuth string
	// read has nil for an object that the hub lacks, and no entry for one that could not be read.
	read plan.Sources
}

func (c *liveCatalog) metadata(kind object.Kind) metadata.ResourceInterface {
	return c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(kind.Resource())).Namespace(c.pr.Namespace)
}

func (c *liveCatalog) Get(id object.ID) *plan.Source {
	if source, read := c.read[id]; read {
		return source
	}
	var found metav1.Object
	var err error
	if id.Kind.Traits().PlannedByMetadata {
		found, err = c.metadata(id.Kind).Get(c.ctx, id.Name, metav1.GetOptions{})
	} else {
		var whole *object.Object
		if whole, err = c.Objects.Get(c.ctx, object.Key{Namespace: c.pr.Namespace, ID: id}); err == nil {
			found = whole.Typed().(metav1.Object)
		}
	}
	switch {
	case apierrors.IsNotFound(err):
		c.read[id] = nil
	case c.unread(err, fmt.Sprintf("get %ss in its namespace", id.Kind), "they are taken to be there"):
		return assumed{gitAuth: c.gitAuth}.Get(id)
	default:
		c.read[id] = plan.SourceOf(id.Kind, found)
	}
	return c.read[id]
}

// List is asked only about Secrets and ConfigMaps.
func (c *liveCatalog) List(kind object.Kind) []*plan.Source {
	list, err := c.metadata(kind).List(c.ctx, metav1.ListOptions{})
	if c.unread(err, fmt.Sprintf("list %ss in its namespace", kind), "those that the policy lists by glob are left out") {
		return nil
	}
	sources := make([]*plan.Source, len(list.Items))
	for i := range list.Items {
		sources[i] = plan.SourceOf(kind, &list.Items[i])
		c.read[object.ID{Kind: kind, Name: sources[i].Name}] = sources[i]
	}
	return sources
}
