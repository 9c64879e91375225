package faults_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// role makes a ClusterRole on the spoke, and returns its name.
func (w *world) role(s *spoke, rules string) string {
	w.Must(s.cluster.ApplyYAML(w.Context(), "", "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: "+s.name+"}\nrules:"+rules))
	return s.name
}

// redHatRules are what Red Hat's spoke role has beyond Kueue's own.
const redHatRules = `
- {apiGroups: [""], resources: [secrets], verbs: [create, delete, get, list, watch]}`

func TestRedHatsRoleServesGitAuthAndNamesWhatItLacks(t *testing.T) {
	w := newWorld(t)
	s := w.newSpoke()
	w.register(s, w.identity(s, w.role(s, redHatRules)))
	w.start()
	plain := w.sendRun(s)
	w.Eventually(w.delivered(s, plain), plain.Told(syncer.ReasonDelivered), s.available)

	w.CreateSecret(clusters.Hub, fixture.NewSecret("shared-a"))
	w.Must(clusters.Hub.ApplyYAML(w.Context(), w.Namespace, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ca}"))
	needy := w.newRun("shared-a")
	needy.PipelineRun.Annotations[syncer.AnnotationConfigMaps] = "ca"
	w.send(s, needy)
	w.Eventually(w.delivered(s, needy), w.holds(s, "shared-a"), needy.Told(syncer.ReasonSpokeForbidden, `ConfigMap "ca"`, "watch configmaps"))
	w.EditSecret(clusters.Hub, "shared-a", fixture.Rotate)
	w.Eventually(needy.Told(syncer.ReasonSpokeForbidden, `Secret "shared-a"`, "update secrets"))

	gated := w.sendGated(s)
	w.Eventually(w.delivered(s, gated), gated.Told(syncer.ReasonSpokeForbidden, "watch customruns"), func(ctx context.Context) error {
		status, err := s.status(ctx)
		if err != nil {
			return err
		}
		for _, want := range [][2]string{{"update", "secrets"}, {"watch", "configmaps"}, {"patch", "customruns"}} {
			if !slices.ContainsFunc(status.Status.MissingRights, func(right string) bool {
				return strings.Contains(right, want[0]) && strings.Contains(right, want[1])
			}) {
				return fmt.Errorf("the missing rights %q lack %s", status.Status.MissingRights, want)
			}
		}
		return nil
	})

	w.identity(s, rig.SpokeRole)
	w.within(catchUp, time.Now(), "using the rights once granted", w.holds(s, "shared-a"), preStepIs(s, gated, corev1.ConditionTrue), func(ctx context.Context) error {
		_, err := s.cluster.Kube.CoreV1().ConfigMaps(w.Namespace).Get(ctx, "ca", metav1.GetOptions{})
		return err
	})
}

func TestShippedRoleSufficesWithOwnerReferencesEnforced(t *testing.T) {
	w := newWorld(t)
	s := w.newSpoke()
	kubeconfig := w.identity(s, rig.SpokeRole)
	w.register(s, kubeconfig)
	w.CreateSecret(clusters.Hub, fixture.NewSecret("shared-a"))
	w.start()

	// The second run makes the controller change the owners of a copy, and the first one's end leaves it the only one.
	first := w.sendGated(s, "shared-a")
	w.Eventually(preStepIs(s, first, corev1.ConditionTrue))
	second := w.sendGated(s, "shared-a")
	w.Eventually(preStepIs(s, second, corev1.ConditionTrue))
	w.Must(first.Finish(w.Context(), s.cluster))
	w.EditSecret(clusters.Hub, "shared-a", fixture.Rotate)
	w.Eventually(w.NoSecret(s.cluster, first.Secret.Name), w.holds(s, "shared-a"), w.delivered(s, second))
	w.Must(s.isNotSent(proxy.Writes.And(func(r proxy.Request) bool { return r.Code == http.StatusForbidden }))(w.Context()))

	// The plugin is on: the same identity may not make an owner wait for a copy.
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	made, getErr := second.SecretOn(w.Context(), s.cluster)
	w.Must(errors.Join(err, getErr))
	made.OwnerReferences[0].BlockOwnerDeletion = new(true)
	if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(w.Namespace).Update(w.Context(), made, metav1.UpdateOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a blocking owner reference gave %v, want forbidden", err)
	}
}
