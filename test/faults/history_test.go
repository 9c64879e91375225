package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonv1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

// history records every version of every object that matters, from watches that pass no
// proxy. The rig's API servers share one etcd, so resource versions put events on the hub
// and on the spokes in one exact order.
type history struct {
	mu sync.Mutex
	// needs is what each run may have and must have, by its name.
	needs map[string][]string
	// placed is when the hub first named a spoke for a run.
	placed map[at]int
	// held are the Workloads, by name, that may own copies on a spoke as soon as it is a candidate.
	held map[string]bool
	// born is when each twin was made.
	born map[types.UID]int
	// secrets are all the versions of a name on a spoke.
	secrets map[at][]objectVersion
	// keepers are all the versions of the ConfigMaps through which runs own a shared copy.
	keepers map[at][]objectVersion
	// foreign are the Secrets that are not ours.
	foreign map[at]bool
	passes  map[types.UID]pass
	broken  error
}

// at is a run or a Secret on a spoke.
type at struct{ spoke, name string }

type objectVersion struct {
	revision int
	deleted  bool
	owners   []metav1.OwnerReference
}

type pass struct {
	revision int
	spoke    string
	twin     metav1.OwnerReference
}

func (w *world) recordHistory(spokes []*spoke) *history {
	h := &history{
		needs: map[string][]string{}, held: map[string]bool{}, placed: map[at]int{}, born: map[types.UID]int{},
		secrets: map[at][]objectVersion{}, keepers: map[at][]objectVersion{}, foreign: map[at]bool{}, passes: map[types.UID]pass{},
	}
	// The namespace is new, so nothing in it is older than this.
	list, err := clusters.Hub.Kube.CoreV1().Secrets(w.Namespace).List(w.Context(), metav1.ListOptions{})
	w.Must(err)
	follow := func(spoke string, open cache.WatchFuncWithContext) {
		watcher, err := watchtools.NewRetryWatcherWithContext(w.Context(), list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: open})
		w.Must(err)
		go func() {
			for event := range watcher.ResultChan() {
				h.record(spoke, event)
			}
		}()
	}
	follow("", clusters.Hub.Kueue.KueueV1beta2().Workloads(w.Namespace).Watch)
	for _, s := range spokes {
		follow(s.name, s.cluster.Kube.CoreV1().Secrets(w.Namespace).Watch)
		follow(s.name, s.cluster.Kube.CoreV1().ConfigMaps(w.Namespace).Watch)
		follow(s.name, s.cluster.Tekton.TektonV1().PipelineRuns(w.Namespace).Watch)
		follow(s.name, s.cluster.Tekton.TektonV1beta1().CustomRuns(w.Namespace).Watch)
	}
	return h
}

func (h *history) record(spoke string, event watch.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	object, ok := event.Object.(metav1.Object)
	if !ok {
		h.broken = fmt.Errorf("the history has a gap: %v", event.Object)
		return
	}
	revision, _ := strconv.Atoi(object.GetResourceVersion())
	switch o := object.(type) {
	case *kueue.Workload:
		if o.Status.ClusterName != nil && h.placed[at{*o.Status.ClusterName, o.OwnerReferences[0].Name}] == 0 {
			h.placed[at{*o.Status.ClusterName, o.OwnerReferences[0].Name}] = revision
		}
		for _, candidate := range o.Status.NominatedClusterNames {
			if key := (at{candidate, o.Name}); h.held[o.Name] && h.placed[key] == 0 {
				h.placed[key] = revision
			}
		}
	case *tektonv1.PipelineRun:
		if event.Type == watch.Added {
			h.born[o.UID] = revision
		}
	case *tektonv1beta1.CustomRun:
		if _, known := h.passes[o.UID]; o.IsSuccessful() && !known {
			h.passes[o.UID] = pass{revision, spoke, o.OwnerReferences[0]}
		}
	case *corev1.ConfigMap:
		if key := (at{spoke, o.Name}); o.Labels[syncer.LabelKeeper] != "" {
			h.keepers[key] = append(h.keepers[key], objectVersion{revision, event.Type == watch.Deleted, o.OwnerReferences})
		}
	case *corev1.Secret:
		key := at{spoke, o.Name}
		if len(h.secrets[key]) == 0 && o.Labels[syncer.LabelHub] != clusters.Hub.Name {
			h.foreign[key] = true
		}
		h.secrets[key] = append(h.secrets[key], objectVersion{revision, event.Type == watch.Deleted, o.OwnerReferences})
	}
}

func (h *history) setNeeds(run string, secrets []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.needs[run] = secrets
}

func (h *history) setHeld(workload string, secrets []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.needs[workload], h.held[workload] = secrets, true
}

// The rules that hold at every moment.
var (
	errWrongSpoke  = errors.New("a copy was on a spoke for a run that the hub had not placed there")
	errNotEntitled = errors.New("a copy was made for a run that may not have it")
	errOwnerless   = errors.New("a copy was made with no owner")
	errEarlyPass   = errors.New("a pre-step passed early")
	errForeign     = errors.New("a foreign object was changed")
)

// check judges all that has happened. One watch may be ahead of another, so only an error that lasts is one.
func (h *history) check(context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	errs := []error{h.broken}
	for key, versions := range h.secrets {
		if h.foreign[key] {
			if len(versions) > 1 {
				errs = append(errs, fmt.Errorf("%w: %v at revision %d", errForeign, key, versions[1].revision))
			}
			continue
		}
		errs = append(errs, h.checkOwners(key, versions, func(run string) bool {
			return slices.Contains(h.needs[run], key.name) && key.name != privateSecret
		})...)
	}
	for key, versions := range h.keepers {
		errs = append(errs, h.checkOwners(key, versions, func(string) bool { return true })...)
	}
	for _, p := range h.passes {
		for _, name := range h.needs[p.twin.Name] {
			if !h.served(p, name) {
				errs = append(errs, fmt.Errorf("%w: %s on %s at revision %d, without %s: %v", errEarlyPass, p.twin.Name, p.spoke, p.revision, name, h.secrets[at{p.spoke, name}]))
			}
		}
	}
	return errors.Join(errs[:min(len(errs), 20)]...)
}

// checkOwners judges the runs that have owned a copy or a keeper. An owner that is a keeper is judged by its own.
func (h *history) checkOwners(key at, versions []objectVersion, entitled func(run string) bool) (errs []error) {
	for i, version := range versions {
		if created := i == 0 || versions[i-1].deleted; created && len(version.owners) == 0 {
			errs = append(errs, fmt.Errorf("%w: %v at revision %d", errOwnerless, key, version.revision))
		}
		for _, owner := range version.owners {
			if h.keepers[at{key.spoke, owner.Name}] != nil {
				continue
			}
			if placed := h.placed[at{key.spoke, owner.Name}]; placed == 0 || placed > version.revision {
				errs = append(errs, fmt.Errorf("%w: %v for %s at revision %d", errWrongSpoke, key, owner.Name, version.revision))
			}
			if !entitled(owner.Name) {
				errs = append(errs, fmt.Errorf("%w: %v for %s at revision %d", errNotEntitled, key, owner.Name, version.revision))
			}
		}
	}
	return errs
}

// served reports whether the Secret was on the spoke at some moment between the twin's creation
// and the pass. The very moment of the pass is too strict, since anyone may delete a copy
// while the status is on its way. A copy of git-auth counts only if it is that twin's.
func (h *history) served(p pass, name string) bool {
	versions := h.secrets[at{p.spoke, name}]
	for i, version := range versions {
		lastedUntilBirth := i+1 == len(versions) || versions[i+1].revision > h.born[p.twin.UID]
		owned := slices.ContainsFunc(version.owners, func(owner metav1.OwnerReference) bool { return owner.UID == p.twin.UID })
		if !version.deleted && version.revision < p.revision && lastedUntilBirth && (owned || !isGitAuth(name)) {
			return true
		}
	}
	return false
}

func isGitAuth(secret string) bool { return strings.HasPrefix(secret, "pac-gitauth-") }

// size counts the versions of Secrets and the passes that check has judged.
func (h *history) size() (versions, passes int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, list := range h.secrets {
		versions += len(list)
	}
	return versions, len(h.passes)
}
