package runreport

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/report/redact"
)

const (
	readsAtOnce = 8
	// largeValues is the size from which a Redactor takes megabytes.
	largeValues = 64 << 10
)

// secret is one whose values have to be taken out. No cache holds those, so they are read when a step fails.
type secret struct {
	// served is true if the run has had it, so that it must still be there to read.
	served, rotated bool
	// last is the summary of the copy as it was last seen, or nil.
	last *object.Object
}

// readValues fails unless it has all that the run may have seen. Its errors hold no server's words.
func (r *Reconciler) readValues(ctx context.Context, key taskKey, secrets map[string]secret) ([][]byte, error) {
	tokens, complete := r.tokens.Values(key.NamespacedName)
	if !complete {
		return nil, errors.New("it has had a git token from before the controller started")
	}
	var values [][]byte
	for _, token := range tokens {
		values = append(values, []byte(token))
	}
	var mu sync.Mutex
	size := 0
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsAtOnce)
	for name, s := range secrets {
		group.Go(func() error {
			// Its tokens are all that is secret in such a copy.
			if minted(s.last) && s.served && !s.rotated && len(tokens) > 0 {
				return nil
			}
			found, err := r.readSecret(ctx, secretKey(key.Namespace, name), s)
			if found == nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			for _, value := range found.Data {
				if size += len(value); size > redact.MaxValues {
					return redact.ErrTooLarge
				}
				values = append(values, value)
			}
			return nil
		})
	}
	err := group.Wait()
	return values, err
}

// readSecret gives a Secret as the run saw it, or nil if the spoke had none. It asks the hub first: that is near,
// and keeps the source when the copy goes. The copy's digest tells whether the two were the same.
func (r *Reconciler) readSecret(ctx context.Context, key object.Key, s secret) (found *object.Object, err error) {
	changed := fmt.Errorf("%s changed during the run", key.ID)
	if s.rotated {
		return nil, changed
	}
	if s.last != nil {
		// If the hub fails, the spoke is still there to ask.
		if source, _ := r.hub.Read(ctx, key); source != nil && source.SameData(s.last) {
			return source, nil
		}
	}
	again := func(err error) bool { return mayPass(err) && ctx.Err() == nil }
	err = retry.OnError(retry.DefaultBackoff, again, func() (err error) {
		found, err = r.spoke.Objects.Get(ctx, key)
		return err
	})
	switch {
	case apierrors.IsNotFound(err) && !s.served:
		return nil, nil
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s had gone from the spoke", key.ID)
	case err != nil, found == nil:
		return nil, fmt.Errorf("%s could not be read on the spoke", key.ID)
	case differs(s.last, found):
		return nil, changed
	default:
		return found, nil
	}
}

// largeTurn lets one large Redactor exist at a time. Small ones wait for nothing.
var largeTurn sync.Mutex

func withRedactor(values [][]byte, use func(*redact.Redactor)) error {
	size := 0
	for _, value := range values {
		size += len(value)
	}
	if size >= largeValues {
		largeTurn.Lock()
		defer largeTurn.Unlock()
	}
	redactor, err := redact.New(values...)
	if err == nil {
		use(redactor)
	}
	return err
}
