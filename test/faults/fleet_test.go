package faults_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	packeys "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/keys"
	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// The soak's sources.
const (
	// seededSecret is on the first spoke too, as its own and with other data.
	seededSecret = "shared-seeded"
	// revocableSecret is denied and permitted in turn.
	revocableSecret = "shared-revocable"
	// privateSecret is asked for, and never permitted.
	privateSecret = "private"
	// pullSecret is linked to the account, which each spoke has as its own, with ownLink.
	pullSecret = "pull"
	account    = "pipeline"
	ownLink    = "own"
)

var sharedSecrets = []string{"shared-a", "shared-b", seededSecret, revocableSecret}

// fleet is what the soak has done to the clusters, from which follows what they should hold.
type fleet struct {
	*world
	spokes  []*spoke
	history *history
	live    []*liveRun
	denied  bool
}

type liveRun struct {
	*rig.Run
	// needs are the Secrets that it asks for.
	needs []string
	on    *spoke
	// stray has a twin of the run that the hub does not name: left by a move, or forged.
	stray                  *spoke
	hasGitAuth, hasPreStep bool
}

func (w *world) newFleet() *fleet {
	f := &fleet{world: w, spokes: []*spoke{w.addSpoke(), w.addSpoke()}}
	f.history = w.recordHistory(f.spokes)
	for _, name := range append([]string{privateSecret, pullSecret}, sharedSecrets...) {
		w.CreateSecret(clusters.Hub, fixture.NewSecret(name))
	}
	newAccount := func(c *rig.Cluster, link string) {
		_, err := c.Kube.CoreV1().ServiceAccounts(w.Namespace).Create(w.Context(), &corev1.ServiceAccount{
			ObjectMeta: metav1.ObjectMeta{Name: account}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: link}},
		}, metav1.CreateOptions{})
		w.Must(err)
	}
	newAccount(clusters.Hub, pullSecret)
	w.CreateSecret(f.spokes[0].cluster, fixture.NewSecret(seededSecret))
	for _, s := range f.spokes {
		newAccount(s.cluster, ownLink)
		w.CreateSecret(s.cluster, fixture.NewSecret(ownLink))
		w.CreateSecret(s.cluster, copyFrom("another-hub", "theirs"))
	}
	return f
}

// usingAccount has a run use the account, and so its link.
func usingAccount(run *liveRun) {
	run.PipelineRun.Spec.TaskRunTemplate.ServiceAccountName = account
	run.needs = append(run.needs, pullSecret)
}

// withoutGitAuth leaves a run with no copy of its own, whose write would give the others time.
func withoutGitAuth(run *liveRun) {
	delete(run.PipelineRun.Annotations, packeys.GitAuthSecret)
	run.PipelineRun.Spec.Workspaces[0] = tektonv1.WorkspaceBinding{Name: run.PipelineRun.Spec.Workspaces[0].Name, EmptyDir: &corev1.EmptyDirVolumeSource{}}
	run.needs, run.hasGitAuth = slices.DeleteFunc(run.needs, isGitAuth), true
}

// newLiveRun creates a run on the hub, but not yet its git-auth Secret.
func (f *fleet) newLiveRun(secrets []string, edits ...func(*liveRun)) *liveRun {
	run := &liveRun{Run: f.newRun(secrets...).AddPreStep()}
	run.needs = append([]string{run.Secret.Name}, secrets...)
	for _, edit := range edits {
		edit(run)
	}
	f.history.setNeeds(run.Name, run.needs)
	f.Must(run.Create(f.Context()))
	f.live = append(f.live, run)
	return run
}

func (f *fleet) other(s *spoke) *spoke { return f.spokes[1-slices.Index(f.spokes, s)] }

func (f *fleet) permits(secret string) bool {
	return secret != privateSecret && (secret != revocableSecret || !f.denied)
}

// The rules that hold once the faults have ended.
var (
	errLacking  = errors.New("a live run lacks a copy")
	errLeftOver = errors.New("a spoke holds a copy that no live run there may have")
	errLinks    = errors.New("an account has the wrong links")
	errPreStep  = errors.New("a pre-step has the wrong verdict")
)

// settled passes if each spoke holds exactly what its runs should have. There must be no stray twins.
func (f *fleet) settled(ctx context.Context) error {
	sources, err := f.secretsOn(ctx, clusters.Hub)
	if err != nil {
		return err
	}
	var errs []error
	for _, s := range f.spokes {
		errs = append(errs, f.checkCopies(ctx, s, sources), f.checkPreSteps(ctx, s))
	}
	return errors.Join(errs...)
}

func (f *fleet) checkCopies(ctx context.Context, s *spoke, sources map[string]*corev1.Secret) error {
	found, secretsErr := f.secretsOn(ctx, s.cluster)
	linked, err := s.cluster.Kube.CoreV1().ServiceAccounts(f.Namespace).Get(ctx, account, metav1.GetOptions{})
	if err := errors.Join(secretsErr, err); err != nil {
		return err
	}
	wanted := map[string][]string{}
	for _, run := range f.live {
		for _, name := range run.needs {
			if run.on == s && f.permits(name) && sources[name] != nil && (name != seededSecret || s != f.spokes[0]) {
				wanted[name] = append(wanted[name], run.Name)
			}
		}
	}
	var errs []error
	for name, runs := range wanted {
		switch made := found[name]; {
		case made == nil || !reflect.DeepEqual(made.Data, sources[name].Data):
			errs = append(errs, fmt.Errorf("%w: on %s, %s is absent (%t) or differs, for %v", errLacking, s.name, name, made == nil, runs))
		case !slices.ContainsFunc(made.OwnerReferences, func(owner metav1.OwnerReference) bool { return slices.Contains(runs, owner.Name) }):
			errs = append(errs, fmt.Errorf("%w: on %s, none of %v owns %s", errLacking, s.name, runs, name))
		}
	}
	for name, made := range found {
		if made.Labels[syncer.LabelHub] == clusters.Hub.Name && wanted[name] == nil {
			errs = append(errs, fmt.Errorf("%w: %s on %s, owned by %v", errLeftOver, name, s.name, made.OwnerReferences))
		}
	}
	links := []corev1.LocalObjectReference{{Name: ownLink}}
	if wanted[pullSecret] != nil {
		links = append(links, corev1.LocalObjectReference{Name: pullSecret})
	}
	if !slices.Equal(linked.ImagePullSecrets, links) {
		errs = append(errs, fmt.Errorf("%w: on %s they are %v, want %v", errLinks, s.name, linked.ImagePullSecrets, links))
	}
	return errors.Join(errs...)
}

func (f *fleet) checkPreSteps(ctx context.Context, s *spoke) error {
	var errs []error
	for _, run := range f.live {
		if run.on != s || !run.hasPreStep {
			continue
		}
		want := corev1.ConditionTrue
		switch {
		case slices.Contains(run.needs, privateSecret):
			want = corev1.ConditionFalse
		case !run.hasGitAuth:
			continue // It waits, or has timed out. The history shows if it passed.
		}
		err := preStepIs(s, run.Run, want)(ctx)
		// A verdict is final, and it may have come while the Secret was denied.
		if err != nil && slices.Contains(run.needs, revocableSecret) {
			err = preStepIs(s, run.Run, corev1.ConditionFalse)(ctx)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%w: %w", errPreStep, err))
		}
	}
	return errors.Join(errs...)
}
