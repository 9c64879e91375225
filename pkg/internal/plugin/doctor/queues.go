package doctor

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
)

// multiKueue follows the chain LocalQueue, ClusterQueue, AdmissionCheck, MultiKueueConfig, MultiKueueCluster.
func (d *doctor) multiKueue(ctx context.Context, c *check) string {
	client := d.Kueue.KueueV1beta2()
	clusters, err := client.MultiKueueClusters().List(ctx, metav1.ListOptions{})
	if c.failed(err, "list MultiKueueClusters") {
		return ""
	}
	d.clusters, d.clustersKnown = clusters.Items, true
	if len(d.clusters) == 0 {
		c.problem(finding.ReasonKueueMisconfigured, "The hub has no MultiKueueCluster.",
			"Create one for each spoke, as in examples/multikueue-clusters.yaml.")
		return ""
	}
	spokesOfCheck, ok := d.multiKueueChecks(ctx, c)
	if !ok {
		return ""
	}

	spokesOfQueue := map[kueue.ClusterQueueReference][]string{}
	err = each(ctx, client.ClusterQueues().List, func(queue *kueue.ClusterQueue) {
		name := kueue.ClusterQueueReference(queue.Name)
		for _, rule := range ptr.Deref(queue.Spec.AdmissionChecksStrategy, kueue.AdmissionChecksStrategy{}).AdmissionChecks {
			if spokes, dispatches := spokesOfCheck[string(rule.Name)]; dispatches {
				spokesOfQueue[name] = append(spokesOfQueue[name], spokes...)
			}
		}
		if _, dispatches := spokesOfQueue[name]; dispatches {
			c.inactive(queue.Status.Conditions, finding.ReasonKueueMisconfigured, "ClusterQueue", queue.Name)
		}
	})
	if c.failed(err, "list ClusterQueues") {
		return ""
	}
	if len(spokesOfQueue) == 0 {
		c.problem(finding.ReasonKueueMisconfigured,
			"No ClusterQueue has an AdmissionCheck of MultiKueue's, so no run is dispatched.",
			"Name one in a ClusterQueue's admissionChecksStrategy, as in examples/multikueue-hub.yaml.")
	}
	err = each(ctx, client.LocalQueues("").List, func(queue *kueue.LocalQueue) {
		for _, spoke := range spokesOfQueue[queue.Spec.ClusterQueue] {
			d.queues[spoke] = append(d.queues[spoke], queue.Namespace+"/"+queue.Name)
			d.dispatching.Insert(queue.Namespace)
		}
	})
	c.failed(err, "list LocalQueues")
	return fmt.Sprintf("Spokes: %d. ClusterQueues that dispatch: %d. Namespaces that use them: %d.", len(d.clusters),
		len(spokesOfQueue), len(d.dispatching))
}

// multiKueueChecks gives the spokes behind each AdmissionCheck of MultiKueue's.
func (d *doctor) multiKueueChecks(ctx context.Context, c *check) (map[string][]string, bool) {
	client := d.Kueue.KueueV1beta2()
	configs := map[string][]string{}
	err := each(ctx, client.MultiKueueConfigs().List, func(config *kueue.MultiKueueConfig) {
		configs[config.Name] = config.Spec.Clusters
		if absent := sets.List(sets.New(config.Spec.Clusters...).Delete(d.clusterNames()...)); len(absent) > 0 {
			c.warning(finding.ReasonKueueMisconfigured,
				fmt.Sprintf("MultiKueueConfig %q lists %s, for which there is no MultiKueueCluster.", config.Name,
					some(absent)),
				"Create it, or take the name out of spec.clusters.")
		}
	})
	if c.failed(err, "list MultiKueueConfigs") {
		return nil, false
	}
	spokes := map[string][]string{}
	err = each(ctx, client.AdmissionChecks().List, func(admission *kueue.AdmissionCheck) {
		switch admission.Spec.ControllerName {
		case syncer.HoldControllerName:
			c.warning(finding.ReasonHoldInactive,
				fmt.Sprintf("AdmissionCheck %q is a hold, but on the hub, where nothing answers it.", admission.Name),
				"Move it to the spokes, and take it out of the hub's ClusterQueues.")
		case kueue.MultiKueueControllerName:
			name := ptr.Deref(admission.Spec.Parameters, kueue.AdmissionCheckParametersReference{}).Name
			spokes[admission.Name] = configs[name]
			if configs[name] == nil {
				c.problem(finding.ReasonKueueMisconfigured,
					fmt.Sprintf("AdmissionCheck %q names the MultiKueueConfig %q, which is not there.", admission.Name, name),
					"Create it, as in examples/multikueue-clusters.yaml, or correct spec.parameters.")
			}
		}
	})
	return spokes, !c.failed(err, "list AdmissionChecks")
}

// inactive passes on Kueue's own complaint about one of its objects, if it has one.
func (c *check) inactive(conditions []metav1.Condition, reason syncer.Reason, kind, name string) {
	active := meta.FindStatusCondition(conditions, kueue.MultiKueueClusterActive)
	if active != nil && active.Status == metav1.ConditionFalse {
		c.problem(reason, fmt.Sprintf("Kueue does not use %s %q; its reason is %s.", kind, name, active.Reason),
			fmt.Sprintf("Fix what `kubectl describe %s %s` names.", strings.ToLower(kind), name))
	}
}
