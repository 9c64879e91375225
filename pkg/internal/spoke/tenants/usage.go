package tenants

import (
	"context"
	"strings"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

type resource struct {
	kind string
	schema.GroupVersionResource
}

var (
	namespaces  = resource{"Namespace", corev1.SchemeGroupVersion.WithResource("namespaces")}
	localQueues = resource{"LocalQueue", kueue.GroupVersion.WithResource("localqueues")}
	secrets     = resource{"Secret", corev1.SchemeGroupVersion.WithResource("secrets")}

	// occupants show that a namespace is in use. A LocalQueue that is not ours is
	// the way in for someone else's runs, another hub's for instance.
	occupants = []resource{
		{pipeline.PipelineRunControllerName, pipelinev1.SchemeGroupVersion.WithResource("pipelineruns")},
		{pipeline.TaskRunControllerName, pipelinev1.SchemeGroupVersion.WithResource("taskruns")},
		{pipeline.CustomRunControllerName, pipelinev1beta1.SchemeGroupVersion.WithResource("customruns")},
		{object.OwnerWorkload, kueue.GroupVersion.WithResource("workloads")},
		{"Pod", corev1.SchemeGroupVersion.WithResource("pods")},
		{"PersistentVolumeClaim", corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")},
		secrets,
		localQueues,
	}
)

// Occupant asks the spoke itself, not the caches, for something in the namespace that
// deleting it would destroy. It gives that object's kind and name, or "" if there is none.
func Occupant(ctx context.Context, s *spoke.Cache, namespace string) (string, error) {
	var occupant string
	for _, resource := range occupants {
		err := eachObject(ctx, s, resource, namespace, "", func(o metav1.Object) bool {
			ours := o.GetLabels()[syncer.LabelHub] == s.HubName
			if resource == secrets && (ours || madeByOpenShift(o)) || resource == localQueues && ours {
				return true
			}
			occupant = resource.kind + " " + message.Quote(o.GetName())
			return false
		})
		if err != nil || occupant != "" {
			return occupant, err
		}
	}
	return "", nil
}

// madeByOpenShift is true of the pull Secrets, and the tokens behind them, that
// OpenShift puts in every namespace for each ServiceAccount.
func madeByOpenShift(secret metav1.Object) bool {
	annotations := secret.GetAnnotations()
	return annotations["openshift.io/internal-registry-auth-token.service-account"] != "" ||
		annotations["openshift.io/token-secret.name"] != "" ||
		strings.HasPrefix(annotations["kubernetes.io/created-by"], "openshift.io/")
}

// eachObject lists metadata, a page at a time, until visit returns false.
func eachObject(ctx context.Context, s *spoke.Cache, resource resource, namespace, selector string,
	visit func(metav1.Object) bool) error {
	client, err := metadata.NewForConfigAndClient(s.Config, s.HTTP)
	if err != nil {
		return err
	}
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: 250}); ; {
		request, cancel := context.WithTimeout(ctx, spoke.RequestTimeout)
		page, err := client.Resource(resource.GroupVersionResource).Namespace(namespace).List(request, options)
		cancel()
		if err != nil {
			return classify(s.Name, "list", resource.Resource, namespace, err)
		}
		for i := range page.Items {
			if !visit(&page.Items[i]) {
				return nil
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return nil
		}
	}
}

// Any asks the spoke once whether it has a namespace or a LocalQueue that we made.
func Any(ctx context.Context, s *spoke.Cache) (found bool, err error) {
	for _, resource := range []resource{namespaces, localQueues} {
		err = eachObject(ctx, s, resource, "", provisionedBy(s.HubName), func(metav1.Object) bool {
			found = true
			return false
		})
		if found || err != nil {
			break
		}
	}
	return found, err
}
