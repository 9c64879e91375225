package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		d.checkRepository(c, repo)
	})
	if apierrors.IsNotFound(err) {
		return "Pipelines-as-Code is not installed, and need not be."
	}
	c.failed(err, "list Repositories")
	return fmt.Sprintf("Checked: %d.", count)
}

func (d *doctor) checkRepository(c *check, repo *pacv1alpha1.Repository) {
	kubectl := fmt.Sprintf("kubectl -n %s edit repository %s", repo.Namespace, repo.Name)
	read := plan.RepositoryOf(repo)
	d.repos = append(d.repos, read)
	layer := read.Layer
	d.checkLayer(c, layer, kubectl)
	d.policies[repo.Namespace] = append(d.policies[repo.Namespace], layer)
	if ptr.Deref(repo.Spec.ConcurrencyLimit, 0) > 0 && d.dispatching.Has(repo.Namespace) {
		c.warning(finding.ReasonConcurrencyLimit,
			fmt.Sprintf("Repository %q in namespace %q has a concurrency_limit. Pipelines-as-Code and Kueue then "+
				"both start and hold its runs.", repo.Name, repo.Namespace),
			"Remove spec.concurrency_limit with `"+kubectl+"`, and limit the runs with Kueue's quota.")
	}
}

func (d *doctor) namespaces(ctx context.Context, c *check) string {
	count := 0
	err := each(ctx, d.Kube.CoreV1().Namespaces().List, func(namespace *corev1.Namespace) {
		count++
		layer := plan.NamespaceOf(namespace)
		d.checkLayer(c, layer, "kubectl edit namespace "+namespace.Name)
		if layers := d.policies[namespace.Name]; layers != nil {
			d.policies[namespace.Name] = slices.Concat(layers, policy.Policy{layer}, d.settings.Fleet)
			d.namespaceLayers[namespace.Name] = layer
		}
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
			fmt.Sprintf("%s on %s matches none of the spokes, which are %s, so its runs get nothing.",
				syncer.AnnotationClusters, layer.Holder, some(names)),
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

// forks finds the Secrets that fork-secrets withholds in vain: a provisioned copy is there for every run.
func (s *spokeChecker) forks(ctx context.Context, c *check) string {
	selector := syncer.LabelProvisioned
	if s.Name != "" {
		selector += "," + syncer.LabelHub + "=" + s.Name
	}
	secrets := s.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	exposed := map[string][]string{}
	err := each(ctx, func(ctx context.Context, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
		options.LabelSelector = selector
		return secrets.List(ctx, options)
	}, func(secret *metav1.PartialObjectMetadata) {
		if _, withheld := s.policies[secret.Namespace].BarsFork(secret.Name); withheld {
			exposed[secret.Namespace] = append(exposed[secret.Namespace], secret.Name)
		}
	})
	// The check of rights has told of a refusal.
	if apierrors.IsForbidden(err) || s.failed(c, "list", "secrets", err) {
		return ""
	}
	for _, namespace := range slices.Sorted(maps.Keys(exposed)) {
		c.warning(syncer.ReasonForkNotAllowed,
			fmt.Sprintf("%s withholds Secrets that have a provisioned copy in namespace %q, where a fork's run can mount "+
				"them: %s.", syncer.AnnotationForkSecrets, namespace, some(exposed[namespace])),
			fmt.Sprintf("Move them from %s to %s, so that only the runs that need them get a copy, or run forks in "+
				"another namespace.", syncer.AnnotationSecrets, syncer.AnnotationAllowSecrets))
	}
	return ""
}
