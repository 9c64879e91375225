package doctor

import (
	"context"
	"fmt"
	"slices"

	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/policy"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

func (d *doctor) repositories(ctx context.Context, c *check) string {
	count := 0
	err := each(ctx, d.PaC.PipelinesascodeV1alpha1().Repositories("").List, func(repo *pacv1alpha1.Repository) {
		count++
		kubectl := fmt.Sprintf("kubectl -n %s edit repository %s", repo.Namespace, repo.Name)
		d.checkLayer(c, plan.RepositoryOf(repo).Layer, kubectl)
		if ptr.Deref(repo.Spec.ConcurrencyLimit, 0) > 0 && d.dispatching.Has(repo.Namespace) {
			c.warning(finding.ReasonConcurrencyLimit,
				fmt.Sprintf("Repository %q in namespace %q has a concurrency_limit. Pipelines-as-Code and Kueue then both start and hold its runs.", repo.Name, repo.Namespace),
				"Remove spec.concurrency_limit with `"+kubectl+"`, and limit the runs with Kueue's quota.")
		}
	})
	if apierrors.IsNotFound(err) {
		return "Pipelines-as-Code is not installed, and need not be."
	}
	c.failed(err, "list Repositories")
	return fmt.Sprintf("Checked: %d.", count)
}

func (d *doctor) namespaces(ctx context.Context, c *check) string {
	count := 0
	err := each(ctx, d.Kube.CoreV1().Namespaces().List, func(namespace *corev1.Namespace) {
		count++
		d.checkLayer(c, plan.NamespaceOf(namespace), "kubectl edit namespace "+namespace.Name)
	})
	c.failed(err, "list Namespaces")
	for _, layer := range d.settings.Fleet {
		d.checkLayer(c, layer, fmt.Sprintf("kubectl -n %s edit configmap %s", d.SystemNamespace, syncer.SettingsConfigMap))
	}
	return fmt.Sprintf("Checked: %d.", count)
}

func (d *doctor) checkLayer(c *check, layer policy.Layer, edit string) {
	for _, warning := range layer.Warnings {
		c.warning(warning.Reason, warning.String(), "Correct it with `"+edit+"`.")
	}
	names := d.clusterNames()
	if globs := ptr.Deref(layer.Clusters, nil); min(len(globs), len(names)) > 0 && !slices.ContainsFunc(names, globs.Matches) {
		c.warning(syncer.ReasonClusterNotAllowed,
			fmt.Sprintf("%s on %s matches none of the spokes, which are %s, so its runs get nothing.", syncer.AnnotationClusters, layer.Holder, some(names)),
			"Correct it with `"+edit+"`.")
	}
	if layer.Provision {
		d.provisioned = append(d.provisioned, layer)
	}
}

// provisions reports whether some policy asks for provisioning on the spoke.
func (d *doctor) provisions(spoke string) bool {
	return slices.ContainsFunc(d.provisioned, func(layer policy.Layer) bool {
		_, barred := append(policy.Policy{layer}, d.settings.Fleet...).BarsCluster(spoke)
		return !barred
	})
}
