package spoke

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/mirror"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/work"
)

// Errors of a write that lost a race. The watch will bring what won.
var (
	ErrExists = errors.New("the name is taken")
	ErrStale  = errors.New("the object has changed")
)

var (
	rbacDenial = regexp.MustCompile(`cannot [a-z]+ resource "|cannot set an ownerRef on a resource you can't delete`)
	admitter   = regexp.MustCompile(`^(?:admission webhook "[a-z0-9.-]+"|[^:]* is (?:forbidden|invalid): (?:: )?ValidatingAdmissionPolicy '[a-z0-9.-]+')`)
)

// Explain turns the error of a request to a spoke into ErrExists, ErrStale or an
// object.Note. It never passes on the server's words, because an admission
// webhook's may echo the Secret that it was shown.
func Explain(spoke, verb, resource, namespace string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	note := func(reason syncer.Reason, format string, args ...any) error {
		return object.Notef(reason, "Spoke %q %s", spoke, fmt.Sprintf(format, args...))
	}
	var status *apierrors.StatusError
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.Is(err, mirror.ErrSyncing):
		return note(syncer.ReasonSpokeSyncing, "is being read for the first time, or again. This passes.")
	case errors.As(err, &certificate):
		return note(syncer.ReasonSpokeUnreachable, "shows a certificate that its kubeconfig does not trust. Renew certificate-authority-data there.")
	case !errors.As(err, &status):
		return note(syncer.ReasonSpokeUnreachable, "does not answer. Check its API server and the network from the hub.")
	}
	words, details := status.ErrStatus.Message, status.ErrStatus.Details
	switch {
	case admitter.MatchString(words):
		by := admitter.FindString(words)
		by = by[max(0, strings.Index(by, "ValidatingAdmissionPolicy")):]
		return note(syncer.ReasonSpokeRejected, "rejected our request to %s %s, by its %s. Exempt objects with the label %s there.", verb, resource, by, syncer.LabelHub)
	case apierrors.IsAlreadyExists(err):
		return ErrExists
	case apierrors.IsConflict(err):
		return ErrStale
	case apierrors.IsNotFound(err) && details != nil && details.Kind == "namespaces" && resource != "namespaces":
		return note(syncer.ReasonNamespaceMissing, "has no namespace %q. Create it, or set %s on the Repository.", namespace, syncer.AnnotationProvision)
	case apierrors.IsNotFound(err) && (verb == "watch" || verb == "list" || verb == "create"):
		return note(syncer.ReasonCRDMissing, "does not serve %s. Install Tekton Pipelines and Kueue 0.15 or later there.", resource)
	case apierrors.IsNotFound(err):
		return ErrStale
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return note(syncer.ReasonNamespaceTerminating, "is deleting namespace %q. Create it again once it has gone.", namespace)
	case apierrors.IsUnauthorized(err):
		return note(syncer.ReasonSpokeUnauthorized, "does not accept its kubeconfig's credentials. Replace them.")
	case apierrors.IsForbidden(err) && (strings.Contains(words, "exceeded quota") || strings.Contains(words, "status unknown for quota")):
		return note(syncer.ReasonQuotaExceeded, "has no quota left for %s in namespace %q. Raise its ResourceQuota.", resource, namespace)
	case apierrors.IsForbidden(err) && (verb == "watch" || rbacDenial.MatchString(words)):
		if strings.Contains(words, "ownerRef") {
			verb = "delete"
		} else if verb == "watch" {
			verb = "list and watch"
		}
		return note(syncer.ReasonSpokeForbidden, "does not let Kueue's identity %s %s. Bind the role in config/spoke/ to it.", verb, resource)
	case apierrors.IsTooManyRequests(err):
		return note(syncer.ReasonSpokeThrottled, "is limiting our requests. Give Kueue's identity a higher API priority there if this lasts.")
	case status.ErrStatus.Code >= 500:
		return note(syncer.ReasonSpokeError, "answered %d to our request to %s %s. See its API server's log.", status.ErrStatus.Code, verb, resource)
	default:
		return note(syncer.ReasonSpokeRejected, "answered %d to our request to %s %s. See its audit log.", status.ErrStatus.Code, verb, resource)
	}
}

// Retry says when to try again after an error from Explain.
func Retry(err error) work.Next {
	var note object.Note
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return work.Next{}
	case errors.As(err, &note) && note.Reason == syncer.ReasonSpokeThrottled:
		return work.Next{Backoff: true, Floor: time.Second}
	default:
		return work.Next{Backoff: true}
	}
}
