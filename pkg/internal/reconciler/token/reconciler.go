// Package token mints, renews, revokes and sweeps the git tokens of runs. It holds the queues and
// the locks; package gittoken makes the decisions, and package gitprovider the requests.
package token

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gitprovider"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// workers is past any number of runs, so that those that wait for one host keep no worker from the others.
const workers = 1 << 16

// keyAll stands for every run.
var keyAll = types.NamespacedName{}

// Reconciler keeps the tokens of one spoke's runs, by their hub Workloads' names. The tokens are in its
// memory and in the spoke's copies, and nowhere else. Subscribers hear whose Grant may have changed.
type Reconciler struct {
	informer.Broadcaster[types.NamespacedName]
	// life ends with the process.
	life      context.Context
	hub       *hub.Cache
	spoke     *spoke.Cache
	providers *gitprovider.Providers
	queue     *queue.Queue[types.NamespacedName]
	term      string
	// mints lets namespaces take turns at a host. reads bounds the copies that are read back at once.
	mints, reads turns

	// mu guards the rest, and all that it points to. No request is made under it.
	mu   sync.Mutex
	runs map[types.NamespacedName]*runState
	// bySecret has more than one run where a rerun names an earlier run's Secret.
	bySecret map[object.Key][]*runState
}

// runState is all that we know of one run's tokens.
type runState struct {
	key    types.NamespacedName
	secret object.Key

	// These are as the run's last pass left them. The request is nil while no plan has made one.
	request       *gittoken.Request
	owner         gittoken.Owner
	stay          types.UID
	active        bool
	withheld      bool
	sourceIsOnHub bool

	need  gittoken.Need
	lease gittoken.Lease
	// stamp is that of the lease's newest token.
	stamp gittoken.Stamp
	// resumed is true once the lease has any token that an earlier leader left in the copy.
	resumed bool
	// notified is what the run last heard.
	notified offer
}

// offer is what a run can have now: a token, a reason why there is none or no newer one, or both.
type offer struct {
	token   *gittoken.Token
	failure message.Message
}

// New makes a Reconciler. It makes no request unless a plan asks for a token, or a copy holds one.
func New(life context.Context, h *hub.Cache, s *spoke.Cache, providers *gitprovider.Providers) *Reconciler {
	return &Reconciler{
		life: life, hub: h, spoke: s, providers: providers, queue: queue.New[types.NamespacedName]("tokens", s.Name),
		term: rand.Text()[:10], mints: turns{size: 4}, reads: turns{size: 32},
		runs: map[types.NamespacedName]*runState{}, bySecret: map[object.Key][]*runState{},
	}
}

// Run looks after the tokens until the context ends. It then revokes none that is in use: the next leader
// carries on with those.
func (r *Reconciler) Run(ctx context.Context) {
	r.hub.Subscribe(ctx, func(change hub.Change) { r.changed(change.All, change.Namespace, change.Workload) })
	r.spoke.Subscribe(ctx, func(change spoke.Change) {
		if change.Object.Kind == object.Secret {
			r.copyChanged(object.Key{Namespace: change.Namespace, ID: change.Object})
		}
		r.changed(change.All, change.Namespace, change.Workload)
	})
	r.queue.Add(keyAll)
	r.queue.Run(ctx, workers, r.reconcile)
	go revokeWhenOver(r.life, r.hub, r.providers, r.spoke.Name, r.handOver())
}

func (r *Reconciler) changed(all bool, namespace, workload string) {
	if all {
		r.queue.Add(keyAll)
	}
	key := types.NamespacedName{Namespace: namespace, Name: workload}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runs[key] != nil {
		r.queue.Add(key)
	}
}

// copyChanged also finds the tokens of runs that ended or left before we led, of which no plan will tell.
func (r *Reconciler) copyChanged(secret object.Key) {
	record, inherited := r.inherited(secret)
	key := types.NamespacedName{Namespace: secret.Namespace, Name: record.Workload}
	r.mu.Lock()
	defer r.mu.Unlock()
	if inherited && r.runs[key] == nil {
		r.track(key, secret)
	}
	r.enqueueUsers(secret)
}

// inherited gives the Record of a copy in which another leader has put a token.
func (r *Reconciler) inherited(secret object.Key) (gittoken.Record, bool) {
	made, err := r.spoke.Copy(secret)
	if err != nil || made == nil {
		return gittoken.Record{}, false
	}
	record, found := gittoken.RecordOf(made.Annotations)
	return record, found && record.Spoke == r.spoke.Name && record.Term != r.term
}

func (r *Reconciler) enqueueAll() {
	if len(r.hub.Settings().GitHosts) > 0 {
		for _, key := range r.spoke.CopyKeys() {
			if key.Kind == object.Secret {
				r.copyChanged(key)
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.runs {
		r.queue.Add(key)
	}
}

// The functions below need the lock.

func (r *Reconciler) enqueueUsers(secret object.Key) {
	for _, s := range r.bySecret[secret] {
		r.queue.Add(s.key)
	}
}

func (r *Reconciler) track(key types.NamespacedName, secret object.Key) *runState {
	s := r.runs[key]
	if s == nil {
		s = &runState{key: key}
		r.runs[key] = s
	}
	if s.secret != secret {
		r.leaveSecret(s)
		s.secret, r.bySecret[secret] = secret, append(r.bySecret[secret], s)
	}
	return s
}

func (r *Reconciler) leaveSecret(s *runState) {
	r.bySecret[s.secret] = slices.DeleteFunc(r.bySecret[s.secret], func(other *runState) bool { return other == s })
	if r.enqueueUsers(s.secret); len(r.bySecret[s.secret]) == 0 {
		delete(r.bySecret, s.secret)
	}
}

// holder gives the run whose token a Secret is to hold, or nil.
func (r *Reconciler) holder(secret object.Key) *runState {
	for _, s := range r.bySecret[secret] {
		if s.request != nil && s.need != gittoken.Revoke {
			return s
		}
	}
	return nil
}
