package token

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gitprovider"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
)

const handOverPoll = 2 * time.Second

// handOver takes away the runs that have tokens, once no pass is left to look after them.
func (r *Reconciler) handOver() (runs []*runState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.runs {
		if !s.lease.Empty() {
			runs = append(runs, s)
		}
	}
	clear(r.runs)
	clear(r.bySecret)
	return runs
}

// revokeWhenOver sees to the tokens of a spoke that this replica no longer leads. The next leader finds only
// each run's newest, and a spoke that has been removed has no next leader.
func revokeWhenOver(ctx context.Context, h *hub.Cache, providers *gitprovider.Providers, spoke string, runs []*runState) {
	for len(runs) > 0 && routine.Sleep(ctx, handOverPoll) {
		runs = slices.DeleteFunc(runs, func(s *runState) bool {
			need := gittoken.Keep
			if standing(h, s.key, spoke) == gittoken.Over {
				need = gittoken.Revoke
			}
			if token := s.lease.Next(need, nil, time.Now()).Revoke; token != nil {
				revoke(ctx, providers, *s, token)(s)
			}
			return s.lease.Empty()
		})
	}
}

// standing gives the hub's word on the run with that Workload.
func standing(h *hub.Cache, key types.NamespacedName, spoke string) gittoken.Standing {
	// A cache is asked whether it can be trusted before it is read: one that is still filling lacks live runs.
	if h.ReadyToPlan() != nil {
		return gittoken.Unknown
	}
	switch w := h.Workloads.Get(key.Namespace, key.Name); {
	case h.RunOf(w) == nil, w.Cluster != "" && w.Cluster != spoke:
		return gittoken.Over
	// Kueue looks for candidates for an evicted run only once it has given up on the spoke that had it.
	case w.Evicted && len(w.Candidates) > 0:
		return gittoken.Over
	case w.PlacedOn(spoke), w.Nominates(spoke):
		return gittoken.Here
	default:
		return gittoken.Recalled
	}
}
