package resolve

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/reconciler/runstatus"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/definitions"
)

// supplyKey is a reference's key, and the run that will ask about it.
type supplyKey struct{ reference, asker string }

// planSupplies notes which of the cluster resolver's answers the spoke has yet to get. Only a held run
// gets any: once there is a twin, Tekton has asked the spoke's own resolver.
func (s *Stage) planSupplies(status *runstatus.RunStatus, current *stay, state *runState,
	foreign []refs.Foreign) (supplied, waits bool) {
	var supplies []definitions.Supply
	if status.Hold.Waiting {
		for _, f := range foreign {
			if f.Asker == "" {
				continue
			}
			supplies = append(supplies, definitions.Supply{
				Foreign: f, Status: state.result(f.Key).Status,
				Namespace: status.Key.Namespace, HubName: s.spoke.HubName, Owner: status.OnSpoke.Workload.Owner(),
			})
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	current.unsupplied = slices.DeleteFunc(supplies, func(supply definitions.Supply) bool {
		return !current.abandoned.IsZero() || current.supplied.Has(supplyKey{supply.Key, supply.Asker})
	})
	held := status.Hold.Waiting || status.Hold.Released
	return held && current.abandoned.IsZero(), len(current.unsupplied) > 0
}

// supply writes the answers. If that keeps failing the run goes on, since the spoke may have the definitions itself.
func (s *Stage) supply(ctx context.Context, key types.NamespacedName, current *stay) queue.Result {
	s.mu.Lock()
	supplies := current.unsupplied
	if current.unsupplied = nil; len(supplies) > 0 && current.supplyingSince.IsZero() {
		current.supplyingSince = time.Now()
	}
	s.mu.Unlock()
	if len(supplies) == 0 {
		return queue.Result{}
	}

	var writes errgroup.Group
	writes.SetLimit(runSlots)
	for _, supply := range supplies {
		writes.Go(func() error { return s.supplyOne(ctx, current, supply) })
	}
	err := writes.Wait()

	s.mu.Lock()
	cause := cmp.Or(message.Of(err), message.New(syncer.ReasonConflict, "The request of an earlier attempt is still there."))
	hopeless := cause.Reason == syncer.ReasonSpokeForbidden ||
		time.Since(current.supplyingSince) > patience(s.hub.cache.Settings())
	retry := err != nil && !hopeless
	switch {
	case retry:
		current.unsupplied = supplies
	case err != nil:
		current.abandoned = cause.Prefix("Spoke %q did not get what the hub's cluster resolver gave.", s.spoke.Name)
	}
	s.mu.Unlock()
	if retry {
		return queue.Retry(err)
	}
	s.Broadcast(key)
	return queue.Result{}
}

func (s *Stage) supplyOne(ctx context.Context, current *stay, supply definitions.Supply) error {
	key := supplyKey{supply.Key, supply.Asker}
	s.mu.Lock()
	done := current.supplied.Has(key)
	s.mu.Unlock()
	if done {
		return nil
	}
	written, err := s.client.Supply(ctx, supply)
	if err != nil {
		return err
	}
	if written != "" {
		logging.FromContext(ctx).Infow("audit", "action", delivery.Create, "namespace", supply.Namespace,
			"kind", "ResolutionRequest", "name", written, "owners", []string{supply.Owner.Name})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	current.supplied.Insert(key)
	return nil
}
