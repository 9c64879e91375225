// Package doctor checks the set-up of a hub and its spokes. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/installation"
)

// Options says what to check.
type Options struct {
	// Spokes names those to check. Empty means all.
	Spokes []string
	// SpokeTimeout bounds all the checks of one spoke.
	SpokeTimeout time.Duration
	Now          time.Time
}

// doctor holds what the checks of the hub learn for those that follow.
type doctor struct {
	*installation.Installation
	Options

	// leading is true if a replica is known to be at work, so that the Spokes' status is fresh.
	leading  bool
	settings *settings.Settings
	// settingsKnown is false while settings holds the defaults because they could not be read.
	settingsKnown bool
	// kueue is nil if the hub's could not be read.
	kueue         *kueueSetup
	clusters      []kueue.MultiKueueCluster
	clustersKnown bool
	// queues has, for each spoke, the hub's LocalQueues whose runs may go there, as namespace/name.
	queues map[string][]string
	// dispatching are the namespaces of those queues.
	dispatching sets.Set[string]
	// provisioned are the policies that ask for provisioning.
	provisioned []policy.Layer
	// policies has all the layers of each namespace that has a Repository.
	policies map[string]policy.Policy
	// repos are all the Repositories, and namespaceLayers the policies of their Namespaces.
	repos           []*plan.Repository
	namespaceLayers map[string]policy.Layer
}

// Check gives the hub's findings, then each spoke's. The spokes are checked side by side,
// so one that hangs costs SpokeTimeout once.
func Check(ctx context.Context, in *installation.Installation, options Options) ([]Finding, error) {
	d := &doctor{Installation: in, Options: options, queues: map[string][]string{}, dispatching: sets.New[string]()}
	d.policies, d.namespaceLayers = map[string]policy.Policy{}, map[string]policy.Layer{}
	var findings []Finding
	for _, step := range []step{
		{"version", d.hubVersion},
		{"APIs", d.hubAPIs},
		{"controller", d.controller},
		{"settings", d.readSettings},
		{"rights", d.hubRights},
		{"reports", d.hubReports},
		{"Kueue", d.hubKueue},
		{"MultiKueue", d.multiKueue},
		{"Repositories", d.repositories},
		{"Namespaces", d.namespaces},
		{"git tokens", d.gitTokens},
		{"syncer-service", d.predecessor},
	} {
		findings = append(findings, step.run(ctx, "")...)
	}

	for _, name := range d.Spokes {
		if d.clustersKnown && !slices.Contains(d.clusterNames(), name) {
			return nil, fmt.Errorf("the hub has no MultiKueueCluster %q: see `kubectl get multikueueclusters`", name)
		}
	}
	ofSpokes := make([][]Finding, len(d.clusters))
	var checking sync.WaitGroup
	for i := range d.clusters {
		if cluster := &d.clusters[i]; len(d.Spokes) == 0 || slices.Contains(d.Spokes, cluster.Name) {
			checking.Go(func() { ofSpokes[i] = d.checkSpoke(ctx, cluster) })
		}
	}
	checking.Wait()
	return append(findings, slices.Concat(ofSpokes...)...), ctx.Err()
}

func (d *doctor) clusterNames() (names []string) {
	for i := range d.clusters {
		names = append(names, d.clusters[i].Name)
	}
	return names
}
