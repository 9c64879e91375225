package faults_test

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// world is one test's installation: its own replicas, leases and settings, its own spokes,
// and one tenant's namespace. The proxies narrow lists and watches to hide all other worlds, so a
// test can kill, cut and count as if it had the API servers to itself.
type world struct {
	fixture.Tenant
	// system is the controller's namespace.
	system string
	runs   atomic.Int32
	spokes atomic.Int32
}

// newWorld makes a world for a test that runs beside the others.
func newWorld(t *testing.T) *world {
	t.Parallel()
	return newLoneWorld(t)
}

func newLoneWorld(t *testing.T) *world {
	w := &world{Tenant: fixture.NewTenant(t, clusters.Hub, clusters.Spokes...)}
	w.system = w.Namespace + "-syncer"
	w.Must(clusters.Hub.CreateNamespace(w.Context(), w.system))
	shipped, err := clusters.Read("config/*.yaml")
	w.Must(err)
	for _, object := range rig.OfKind(shipped, "Role", "RoleBinding", "ConfigMap") {
		object.SetNamespace(w.system)
		w.Must(clusters.Hub.ApplyObjects(w.Context(), w.system, object))
	}
	w.CreateRepository(map[string]string{syncer.AnnotationAllowSecrets: "shared-*"})
	return w
}

// configure sets keys in one of the controller's ConfigMaps.
func (w *world) configure(name string, data map[string]string) {
	_, err := clusters.Hub.Kube.CoreV1().ConfigMaps(w.system).Apply(w.Context(),
		corev1apply.ConfigMap(name, w.system).WithData(maps.Clone(data)), metav1.ApplyOptions{FieldManager: "test", Force: true})
	w.Must(err)
}

var listsAll = proxy.Verb("list", "watch").And(proxy.Namespace(""))

// newProxy shows a cluster with only this world's objects of those resources.
func (w *world) newProxy(c *rig.Cluster, resources ...string) *proxy.Proxy {
	p, err := proxy.Start(c.Config, clusters.Certificate)
	w.Must(err)
	w.Cleanup(p.Close)
	// A field selector would not do: with one on the namespace, the API server starts a list's second page in the wrong place.
	p.Rewrite(listsAll.And(proxy.Resource(resources...)), func(u *url.URL) {
		u.Path = path.Join(path.Dir(u.Path), "namespaces", w.Namespace, path.Base(u.Path))
	})
	return p
}

// spoke is a cluster as this world's replicas reach it.
type spoke struct {
	*proxy.Proxy
	cluster *rig.Cluster
	name    string
}

// newSpoke makes a spoke that the hub does not know yet. Spokes lead to the two API servers in turn.
func (w *world) newSpoke() *spoke {
	number := int(w.spokes.Add(1))
	c := clusters.Spokes[(number-1)%len(clusters.Spokes)]
	return &spoke{Proxy: w.newSpokeProxy(c), cluster: c, name: fmt.Sprint(w.Namespace, "-spoke-", number)}
}

func (w *world) newSpokeProxy(c *rig.Cluster) *proxy.Proxy {
	p := w.newProxy(c, "pipelineruns", "customruns", "workloads", "secrets", "configmaps", "serviceaccounts")
	w.showOnlyOurs(p, "admissionchecks")
	return p
}

// showOnlyOurs hides the cluster-scoped objects of a resource that lack the world's label.
func (w *world) showOnlyOurs(p *proxy.Proxy, resource string) {
	p.Rewrite(listsAll.And(proxy.Resource(resource)), func(u *url.URL) {
		query := u.Query()
		query.Set("labelSelector", "world="+w.Namespace)
		u.RawQuery = query.Encode()
	})
}

// isSent passes once the spoke has been sent such a request.
func (s *spoke) isSent(match proxy.Match) rig.Check {
	return func(context.Context) error {
		if len(s.Requests(match)) == 0 {
			return fmt.Errorf("%s has not been sent the request", s.name)
		}
		return nil
	}
}

// isNotSent passes while it has not.
func (s *spoke) isNotSent(match proxy.Match) rig.Check {
	return func(context.Context) error {
		if requests := s.Requests(match); len(requests) > 0 {
			return fmt.Errorf("%s was sent %v", s.name, requests)
		}
		return nil
	}
}

// identity makes an account on the spoke that has Kueue's own rights and those roles.
func (w *world) identity(s *spoke, roles ...string) []byte {
	direct, err := s.cluster.Identity(w.Context(), s.name, roles...)
	w.Must(err)
	kubeconfig, err := s.Kubeconfig(direct)
	w.Must(err)
	return kubeconfig
}

// register gives the hub the spoke, and its kubeconfig unless that is nil.
func (w *world) register(s *spoke, kubeconfig []byte) {
	w.Must(clusters.Hub.RegisterSpoke(w.Context(), s.name, kubeconfig))
	label := fmt.Appendf(nil, `{"metadata": {"labels": {"world": %q}}}`, w.Namespace)
	_, err := clusters.Hub.Kueue.KueueV1beta2().MultiKueueClusters().Patch(w.Context(), s.name, types.MergePatchType, label, metav1.PatchOptions{})
	w.Must(err)
}

// addSpoke registers a new spoke that has the shipped role.
func (w *world) addSpoke() *spoke {
	s := w.newSpoke()
	w.register(s, w.identity(s, rig.SpokeRole))
	return s
}

// replica is a controller process, and its way to the hub.
type replica struct {
	*fixture.Controller
	hub *proxy.Proxy
}

// start runs a replica and waits until it is ready.
func (w *world) start() *replica {
	r := w.launch(w.newHubProxy())
	w.Must(r.Await(w.Context(), rig.Answers(r.ProbesURL+"/readiness")))
	return r
}

func (w *world) newHubProxy() *proxy.Proxy {
	p := w.newProxy(clusters.Hub, "pipelineruns", "customruns", "workloads")
	w.showOnlyOurs(p, "multikueueclusters")
	return p
}

// launch runs a replica. When the test ends, it must stop cleanly and have leaked nothing.
func (w *world) launch(hub *proxy.Proxy) *replica {
	direct, err := clusters.Hub.KubeconfigFor(w.Context(), rig.SystemNamespace, rig.ControllerAccount)
	w.Must(err)
	kubeconfig, err := hub.Kubeconfig(direct)
	w.Must(err)
	controller, err := fixture.StartController(w.Context(), clusters, rig.ControllerOptions{Kubeconfig: kubeconfig, Env: []string{"SYSTEM_NAMESPACE=" + w.system}, NoWait: true})
	w.Must(err)
	w.Cleanup(func() {
		if err := controller.Stop(); err != nil {
			w.Error(err)
		}
		log := controller.Log()
		w.expectNoValue("the log", log)
		if w.Failed() {
			w.Logf("The log of process %d ends:\n%s", controller.PID(), log[max(0, len(log)-3000):])
		}
	})
	return &replica{Controller: controller, hub: hub}
}

// writes counts the replica's audit lines, apart from those of whole runs.
func (r *replica) writes() int {
	log := r.Log()
	return strings.Count(log, `"audit"`) - strings.Count(log, `"action":"run"`)
}

var (
	goroutineSample = regexp.MustCompile(`(?m)^go_goroutine_count\S* (\d+)$`)
	reachableSample = regexp.MustCompile(`(?m)^syncer_spoke_reachable\S*spoke="([^"]+)"`)
)

func (r *replica) goroutines(ctx context.Context) (int, error) {
	metrics, err := r.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	sample := goroutineSample.FindStringSubmatch(metrics)
	if sample == nil {
		return 0, fmt.Errorf("the metrics have no match for %s", goroutineSample)
	}
	return strconv.Atoi(sample[1])
}

// leads names the spokes that the replica serves.
func (r *replica) leads(ctx context.Context) (spokes []string, err error) {
	metrics, err := r.Metrics(ctx)
	for _, sample := range reachableSample.FindAllStringSubmatch(metrics, -1) {
		spokes = append(spokes, sample[1])
	}
	return spokes, err
}
