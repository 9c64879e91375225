package resolve

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/logging"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/queue"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/definitions"
)

// How long a verdict on a prerequisite serves further runs. A fault is soon looked at again, since it may be fixed.
const (
	goodVerdictLife = 5 * time.Minute
	badVerdictLife  = 5 * time.Second
)

// check looks, once in a stay, for what the run relies on and we never copy. No gate waits for it.
func (s *Stage) check(ctx context.Context, key types.NamespacedName, current *stay) queue.Result {
	s.mu.Lock()
	unchecked := current.unchecked
	s.mu.Unlock()
	for _, needed := range unchecked {
		lacking, err := s.verdict(ctx, needed)
		if err != nil {
			logging.FromContext(ctx).Debugw("Cannot check a prerequisite", "object", needed.Key, "error", err)
			return queue.Retry(err)
		}
		s.mu.Lock()
		current.lacking[needed.ID] = lacking
		s.mu.Unlock()
		if !lacking.IsZero() {
			s.Broadcast(key)
		}
	}
	return queue.Result{}
}

func (s *Stage) verdict(ctx context.Context, needed definitions.Prerequisite) (message.Message, error) {
	question := fmt.Sprint(needed.Namespace, needed.ID, needed.Roles)
	cached, _ := s.verdicts.Get(question)
	if lacking, found := cached.(message.Message); found {
		return lacking, nil
	}
	lacking, err := s.client.Lacking(ctx, needed)
	// What an earlier release's role may not read is not known, and so is no finding.
	if err != nil && !apierrors.IsForbidden(err) {
		return lacking, err
	}
	life := goodVerdictLife
	if !lacking.IsZero() {
		life = badVerdictLife
	}
	s.verdicts.Set(question, lacking, life)
	return lacking, nil
}
