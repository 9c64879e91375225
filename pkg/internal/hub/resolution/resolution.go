// Package resolution asks the hub's resolvers for definitions, and reads their answers.
package resolution

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	resolutionv1beta1 "github.com/tektoncd/pipeline/pkg/apis/resolution/v1beta1"
	resolutionclient "github.com/tektoncd/pipeline/pkg/client/resolution/clientset/versioned/typed/resolution/v1beta1"
	"github.com/tektoncd/pipeline/pkg/resolution/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/routine"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/refs"
)

const (
	// labelReference has the key of the reference that a request is for.
	labelReference = syncer.GroupName + "/reference"
	retryAfter     = 500 * time.Millisecond
)

// NotGranted is the answer under a role that lacks the right to ask.
var NotGranted = refs.Answer{Why: "the controller may not make ResolutionRequests on the hub"}

// Client makes ResolutionRequests on the hub.
type Client struct {
	Requests resolutionclient.ResolutionRequestsGetter
}

// request has the same name whoever makes it, so that a new leader finds the answer that the last one got.
func request(run *plan.Run, reference refs.Reference) *resolutionv1beta1.ResolutionRequest {
	digest := sha256.Sum256([]byte(string(run.UID) + reference.Key))
	return &resolutionv1beta1.ResolutionRequest{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: run.Namespace, Name: fmt.Sprintf("syncer-%x", digest[:16]),
			Labels: map[string]string{common.LabelKeyResolverType: string(reference.Resolver), labelReference: reference.Key},
			// The run must not be its controller, or the hub's Tekton would start the run there.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: pipelinev1.SchemeGroupVersion.String(), Kind: pipeline.PipelineRunControllerName,
				Name: run.Name, UID: run.UID,
			}},
		},
		Spec: resolutionv1beta1.ResolutionRequestSpec{Params: reference.Params, URL: reference.Name},
	}
}

// Ask waits for a resolver's answer. The error is the context's, with the last fault that was met.
func (c Client) Ask(ctx context.Context, run *plan.Run, reference refs.Reference) (Result, error) {
	requests, wanted := c.Requests.ResolutionRequests(run.Namespace), request(run, reference)
	for {
		finished, err := await(ctx, requests, wanted)
		switch {
		case err == nil:
			return Read(ctx, reference, finished), nil
		// A quota's refusal is Forbidden too, and says nothing of the role.
		case apierrors.IsForbidden(err) && !strings.Contains(err.Error(), "quota"):
			return Result{Answer: NotGranted}, nil
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsNotFound(err),
			apierrors.IsRequestEntityTooLargeError(err):
			return failed("the hub answers %s to its ResolutionRequest", apierrors.ReasonForError(err)), nil
		case !routine.Sleep(ctx, retryAfter):
			return Result{}, errors.Join(ctx.Err(), err)
		}
	}
}

var errWatchEnded = errors.New("the watch of the ResolutionRequest ended")

func finished(r *resolutionv1beta1.ResolutionRequest) bool { return r.IsResolved() || r.IsDone() }

func await(ctx context.Context, requests resolutionclient.ResolutionRequestInterface,
	wanted *resolutionv1beta1.ResolutionRequest,
) (*resolutionv1beta1.ResolutionRequest, error) {
	current, err := requests.Create(ctx, wanted, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		current, err = requests.Get(ctx, wanted.Name, metav1.GetOptions{})
	}
	if err != nil || finished(current) {
		return current, err
	}
	changes, err := requests.Watch(ctx, metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector(metav1.ObjectNameField, wanted.Name).String(),
		ResourceVersion: current.ResourceVersion,
	})
	if err != nil {
		return nil, err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		current, ok := change.Object.(*resolutionv1beta1.ResolutionRequest)
		if ok && finished(current) {
			return current, nil
		}
		if change.Type == watch.Deleted {
			break
		}
	}
	return nil, errWatchEnded
}

// Recorded finds the answer that the controller got for a run, or for a pinned reference that of any run. It asks no resolver.
func (c Client) Recorded(ctx context.Context, run *plan.Run, reference refs.Reference) (refs.Answer, error) {
	requests := c.Requests.ResolutionRequests(run.Namespace)
	own, err := requests.Get(ctx, request(run, reference).Name, metav1.GetOptions{})
	switch {
	case err == nil && finished(own):
		return Read(ctx, reference, own).Answer, nil
	case err == nil:
		return refs.Answer{Why: "the hub's resolver has not answered"}, nil
	case !apierrors.IsNotFound(err):
		return refs.Answer{}, err
	case reference.Pinned():
		others, err := requests.List(ctx, metav1.ListOptions{LabelSelector: labelReference + "=" + reference.Key})
		if err != nil {
			return refs.Answer{}, err
		}
		for i := range others.Items {
			if others.Items[i].IsResolved() {
				return Read(ctx, reference, &others.Items[i]).Answer, nil
			}
		}
	}
	return refs.Answer{Why: "the hub has no ResolutionRequest for it, though the controller may remember an earlier one"}, nil
}
