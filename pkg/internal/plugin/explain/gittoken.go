package explain

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/delivery"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/gittoken"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// addToken says that an object's copy is to hold a minted token, if it is.
func (r *Run) addToken(o *Object, item plan.Item) {
	if item.Token != nil {
		o.Token = item.Token.String()
		r.add(finding.OK, "", fmt.Sprintf("On the spoke, %s holds %s in place of the hub's.", item.ID, o.Token), "")
	}
}

func refusesToken(item plan.Item) bool {
	return item.Message.Reason == syncer.ReasonGitTokenNotAllowed || item.Message.Reason == syncer.ReasonGitTokenUnsupported
}

// observeToken is readSource for a copy that is to hold a minted token. Only the controller has the token, so a copy
// stands for its own source if it is as the controller makes them, for this run, in scope and not expired.
func (l *liveRun) observeToken(ctx context.Context, item plan.Item, observed *delivery.Observed) bool {
	onHub, err := l.Read(ctx, object.Key{Namespace: l.pr.Namespace, ID: item.ID})
	if l.unread(err, fmt.Sprintf("get %s", item.ID), "it was not compared with the spoke's") {
		return false
	}
	token, stamp := gittoken.ReadBack(observed.Found, onHub)
	if item.Token.AnsweredBy(token, time.Now()) && stamp.Workload == l.out.Place.Workload {
		source := *observed.Found
		source.ResourceVersion, observed.Source = item.Version, &source
	}
	observed.Original = onHub
	observed.Bypassed = observed.HoldsOriginal()
	return true
}

// repositoriesAt looks in every namespace, once a plan asks. For a user who may not, it knows only the run's.
func (l *liveRun) repositoriesAt(ctx context.Context, own []*plan.Repository) func(gittoken.Repo) []*plan.Repository {
	all := sync.OnceValue(func() []*plan.Repository {
		repos, err := l.ListRepositories(ctx, metav1.NamespaceAll)
		if err != nil {
			return own
		}
		return repos
	})
	return func(gittoken.Repo) []*plan.Repository { return all() }
}
