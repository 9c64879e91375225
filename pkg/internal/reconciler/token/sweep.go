package token

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gitprovider"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
)

const (
	sweepWorkers = 16
	// listPeriod is how often a project's tokens are listed, and outageRetry how soon after an outage.
	listPeriod  = 10 * time.Minute
	outageRetry = 30 * time.Second
	// sweepGrace lets this replica's cache catch up with that of the one which minted.
	sweepGrace = 3 * time.Second
)

// Sweep deletes the hub's deploy tokens whose runs have ended, until the context ends. Those
// are left by a crash, or by a mint whose answer was lost. GitHub has no list to sweep.
func Sweep(ctx context.Context, h *hub.Cache, providers *gitprovider.Providers) {
	s := &sweeper{
		hub: h, providers: providers, queue: queue.New[types.NamespacedName]("token-sweeps", ""),
		projects: map[types.NamespacedName]*project{},
	}
	changed := func(change hub.Change) {
		ofPolicy := change.Workload == "" && change.Source.Name == ""
		onGitLab := func(host gittoken.Host) bool { return host.Provider == gittoken.GitLab }
		if ofPolicy && slices.ContainsFunc(h.Settings().GitHosts, onGitLab) {
			s.queue.Add(types.NamespacedName{Namespace: change.Namespace})
		}
	}
	h.Subscribe(ctx, changed)
	changed(hub.Change{All: true})
	s.queue.Run(ctx, sweepWorkers, s.reconcile)
}

// sweeper is keyed by Repository. A key with no name stands for those of a namespace, or of all.
type sweeper struct {
	hub       *hub.Cache
	providers *gitprovider.Providers
	queue     *queue.Queue[types.NamespacedName]

	// mu guards the map. Only a key's own passes touch its project.
	mu       sync.Mutex
	projects map[types.NamespacedName]*project
}

// project is what the last listing of a Repository's project showed.
type project struct {
	repo   gittoken.Repo
	client *gitprovider.Project
	listAt time.Time
	// tokens are ours. Each has the time at which its run was first missed, or zero.
	tokens map[gitprovider.DeployToken]time.Time
}

func (s *sweeper) reconcile(ctx context.Context, key types.NamespacedName) queue.Result {
	if key.Name == "" {
		for _, repo := range s.hub.Repositories.Keys() {
			if key.Namespace == "" || key.Namespace == repo.Namespace {
				s.queue.Add(repo)
			}
		}
		return queue.Result{}
	}
	snapshot, err := s.hub.Snapshot(key.Namespace)
	if err != nil && s.hub.ReadyToPlan() != nil {
		// Whatever restores the caches queues it again.
		return queue.Result{}
	}
	var request *gittoken.Request
	if err == nil {
		// A fork gets a deploy token wherever any run does.
		request, _ = snapshot.GitToken(key.Name, true)
	}
	p := s.projectOf(key, request)
	if p == nil {
		return queue.Result{}
	}
	if !time.Now().Before(p.listAt) {
		s.list(ctx, p, request)
	}
	if s.deleteLeftovers(ctx, p, request, key.Namespace); len(p.tokens) > 0 {
		return queue.After(sweepGrace)
	}
	return queue.After(time.Until(p.listAt))
}

// projectOf gives nil, and forgets the Repository, unless the request is for a deploy token.
func (s *sweeper) projectOf(key types.NamespacedName, request *gittoken.Request) *project {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case request == nil || request.Host.Provider != gittoken.GitLab:
		delete(s.projects, key)
	case s.projects[key] == nil || s.projects[key].repo != request.Repo:
		s.projects[key] = &project{repo: request.Repo}
	}
	return s.projects[key]
}

func (s *sweeper) list(ctx context.Context, p *project, request *gittoken.Request) {
	var tokens []gitprovider.DeployToken
	client, err := s.providers.Project(ctx, request)
	if err == nil {
		tokens, err = client.Tokens(ctx, s.hub.Name)
	}
	if err != nil {
		p.failed(ctx, request, err)
		return
	}
	p.client, p.listAt, p.tokens = client, time.Now().Add(listPeriod), map[gitprovider.DeployToken]time.Time{}
	for _, token := range tokens {
		p.tokens[token] = time.Time{}
	}
}

// failed starts again from a listing, which is soon unless someone has to act first.
func (p *project) failed(ctx context.Context, request *gittoken.Request, err error) {
	record(ctx, actionSweep, request, types.NamespacedName{}, err)
	wait := outageRetry
	if message.Of(err).Reason == syncer.ReasonGitCredentialInvalid {
		wait = listPeriod
	}
	p.listAt, p.tokens = time.Now().Add(wait), nil
}

func (s *sweeper) deleteLeftovers(ctx context.Context, p *project, request *gittoken.Request, namespace string) {
	for token, missed := range p.tokens {
		if s.hub.ReadyToPlan() != nil {
			return
		}
		live := slices.ContainsFunc(s.hub.Runs.List(namespace), func(run *plan.Run) bool { return run.UID == token.Run })
		switch {
		case live:
			p.tokens[token] = time.Time{}
		case missed.IsZero():
			p.tokens[token] = time.Now()
		case time.Since(missed) >= sweepGrace:
			existed, err := p.client.Delete(ctx, token.ID)
			if err != nil {
				p.failed(ctx, request, err)
				return
			}
			// Most are in use when they are listed, and are revoked with their runs.
			if delete(p.tokens, token); existed {
				record(ctx, actionSweep, request, types.NamespacedName{}, nil)
			}
		}
	}
}
