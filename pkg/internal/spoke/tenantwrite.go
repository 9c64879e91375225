package spoke

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/kube/informer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/provision"
)

// Take carries out a step. It changes or deletes only the very version that the step was made from.
func (t *Tenants) Take(ctx context.Context, step provision.Step) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	f := step.Target()
	client := t.clients[f.Kind]
	if step.Verb == provision.Withdraw || step.Verb == provision.Recreate {
		old := step.Old
		err := at(client.Delete(), old).Name(old.Name).
			Body(&metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &old.UID, ResourceVersion: &old.ResourceVersion}}).Do(ctx).Error()
		if err != nil {
			return t.spoke.explainTenant("delete", f.Kind.Resource(), f.Namespace, err)
		}
		t.fixtures[f.Kind].AssumeGone(old.Namespace, old.Name, old.ResourceVersion)
	}
	switch {
	case step.Verb == provision.Withdraw:
		return nil
	case step.Verb != provision.Update:
		return t.write(ctx, "create", at(client.Post(), f).Body(f.Typed()), f)
	case f.Kind != provision.Namespace && f.Kind != provision.LocalQueue:
		return t.write(ctx, "update", at(client.Put(), f).Name(f.Name).Body(f.Typed()), f)
	}
	// Of these two we keep only part, and the spoke's administrator may have set the rest.
	body, err := metadataPatch(step.Old, f)
	if err != nil {
		return err
	}
	return t.write(ctx, "patch", at(client.Patch(types.MergePatchType), f).Name(f.Name).Body(body), f)
}

func at(request *rest.Request, f *provision.Fixture) *rest.Request {
	return request.NamespaceIfScoped(f.Namespace, f.Kind != provision.Namespace).Resource(f.Kind.Resource())
}

func (t *Tenants) write(ctx context.Context, verb string, request *rest.Request, f *provision.Fixture) error {
	answer, err := request.Do(ctx).Get()
	if written, ok := answer.(informer.Object); ok && err == nil {
		t.fixtures[f.Kind].Assume(written)
	}
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "attempting to grant RBAC permissions") || f.Kind == provision.RoleBinding && missingRole(err) {
		return message.New(syncer.ReasonBindForbidden,
			"Spoke %q does not let Kueue's identity bind ClusterRole %s, for %s.", t.spoke.Name, message.Quote(f.Spec.Role.Name), f).
			WithFix("Add `bind` on that name to the ClusterRole %s there.", syncer.ProvisionRole)
	}
	return t.spoke.explainTenant(verb, f.Kind.Resource(), f.Namespace, err)
}

// missingRole is the answer when we may not bind a role, and the server cannot find it to compare its rules with ours.
func missingRole(err error) bool {
	var status *apierrors.StatusError
	return apierrors.IsNotFound(err) && errors.As(err, &status) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind != "namespaces"
}

func metadataPatch(before, after *provision.Fixture) ([]byte, error) {
	difference := func(before, after map[string]string) map[string]*string {
		changed := map[string]*string{}
		for key := range before {
			changed[key] = nil
		}
		for key, value := range after {
			changed[key] = &value
		}
		return changed
	}
	var patch struct {
		Metadata struct {
			precondition
			Labels      map[string]*string `json:"labels"`
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = before.ResourceVersion
	patch.Metadata.Labels, patch.Metadata.Annotations = difference(before.Labels, after.Labels), difference(before.Annotations, after.Annotations)
	return json.Marshal(patch)
}

// explainTenant is ClassifyError for a request that the optional role permits.
func (s *Spoke) explainTenant(verb, resource, namespace string, err error) error {
	err = ClassifyError(s.Name, verb, resource, namespace, err)
	if note, is := errors.AsType[message.Message](err); is && note.Reason == syncer.ReasonSpokeForbidden {
		return message.New(syncer.ReasonProvisionRoleMissing, "Spoke %q does not let Kueue's identity %s %s.", s.Name, verb, resource).
			WithFix("Bind the ClusterRole %s, from config/spoke/provision-role.yaml, to it there.", syncer.ProvisionRole)
	}
	return err
}
