package faults_test

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

// world is one test's installation: its own replicas, leases and settings, its own spokes,
// and one tenant's namespace. The proxies add selectors that hide all other worlds, so a
// test can kill, cut and count as if it had the API servers to itself.
type world struct {
	*testing.T
	ctx       context.Context
	namespace string
	// system is the controller's namespace.
	system string
	runs   atomic.Int32
	spokes atomic.Int32
}

var worlds atomic.Int32

// newWorld makes a world for a test that runs beside the others.
func newWorld(t *testing.T) *world {
	t.Parallel()
	return newLoneWorld(t)
}

func newLoneWorld(t *testing.T) *world {
	w := &world{T: t, ctx: t.Context(), namespace: fmt.Sprint("team-", worlds.Add(1))}
	w.system = w.namespace + "-syncer"
	for _, c := range clusters.Clusters() {
		w.must(c.CreateNamespace(w.ctx, w.namespace))
	}
	w.must(clusters.Hub.CreateNamespace(w.ctx, w.system))
	shipped, err := clusters.Read("config/*.yaml")
	w.must(err)
	for _, object := range rig.OfKind(shipped, "Role", "RoleBinding", "ConfigMap") {
		object.SetNamespace(w.system)
		w.must(clusters.Hub.ApplyObjects(w.ctx, w.system, object))
	}
	w.configure("config-observability", map[string]string{"runtime-export-interval": "100ms"})
	_, err = clusters.Hub.CreateRepository(w.ctx, w.namespace, map[string]string{syncer.AnnotationAllowSecrets: "shared-*"})
	w.must(err)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// configure sets keys in one of the controller's ConfigMaps.
func (w *world) configure(name string, data map[string]string) {
	_, err := clusters.Hub.Kube.CoreV1().ConfigMaps(w.system).Apply(w.ctx,
		corev1apply.ConfigMap(name, w.system).WithData(maps.Clone(data)), metav1.ApplyOptions{FieldManager: "test", Force: true})
	w.must(err)
}

var listsAll = proxy.Verb("list", "watch").And(proxy.Namespace(""))

func selecting(parameter, selector string) func(*url.URL) {
	return func(u *url.URL) {
		query := u.Query()
		query.Set(parameter, strings.TrimPrefix(query.Get(parameter)+","+selector, ","))
		u.RawQuery = query.Encode()
	}
}

// newProxy shows a cluster with only this world's objects of those resources.
func (w *world) newProxy(c *rig.Cluster, resources ...string) *proxy.Proxy {
	p, err := proxy.Start(c.Config, clusters.Certificate)
	w.must(err)
	w.Cleanup(p.Close)
	p.Rewrite(listsAll.And(proxy.Resource(resources...)), selecting("fieldSelector", "metadata.namespace="+w.namespace))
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
	return &spoke{Proxy: w.newSpokeProxy(c), cluster: c, name: fmt.Sprint(w.namespace, "-spoke-", number)}
}

func (w *world) newSpokeProxy(c *rig.Cluster) *proxy.Proxy {
	return w.newProxy(c, "pipelineruns", "customruns", "workloads", "secrets", "configmaps", "serviceaccounts")
}

// isSent passes once the spoke has been sent such a request.
func (s *spoke) isSent(match proxy.Match) check {
	return func(context.Context) error {
		if len(s.Requests(match)) == 0 {
			return fmt.Errorf("%s has not been sent the request", s.name)
		}
		return nil
	}
}

// isNotSent passes while it has not.
func (s *spoke) isNotSent(match proxy.Match) check {
	return func(context.Context) error {
		if requests := s.Requests(match); len(requests) > 0 {
			return fmt.Errorf("%s was sent %v", s.name, requests)
		}
		return nil
	}
}

// identity makes an account on the spoke that has Kueue's own rights and those roles.
func (w *world) identity(s *spoke, roles ...string) []byte {
	direct, err := s.cluster.Identity(w.ctx, s.name, roles...)
	w.must(err)
	kubeconfig, err := s.Kubeconfig(direct)
	w.must(err)
	return kubeconfig
}

// register gives the hub the spoke, and its kubeconfig unless that is nil.
func (w *world) register(s *spoke, kubeconfig []byte) {
	w.must(clusters.Hub.RegisterSpoke(w.ctx, s.name, kubeconfig))
	label := fmt.Appendf(nil, `{"metadata": {"labels": {"world": %q}}}`, w.namespace)
	_, err := clusters.Hub.Kueue.KueueV1beta2().MultiKueueClusters().Patch(w.ctx, s.name, types.MergePatchType, label, metav1.PatchOptions{})
	w.must(err)
}

// addSpoke registers a new spoke that has the shipped role.
func (w *world) addSpoke() *spoke {
	s := w.newSpoke()
	w.register(s, w.identity(s, rig.SpokeRole))
	return s
}

// replica is a controller process, and its way to the hub.
type replica struct {
	*rig.Controller
	hub *proxy.Proxy
}

// start runs a replica and waits until it is ready.
func (w *world) start() *replica {
	r := w.launch(w.newHubProxy())
	w.must(r.Await(w.ctx, rig.Answers(r.ProbesURL+"/readiness")))
	return r
}

func (w *world) newHubProxy() *proxy.Proxy {
	p := w.newProxy(clusters.Hub, "pipelineruns", "customruns", "workloads")
	p.Rewrite(listsAll.And(proxy.Resource("multikueueclusters")), selecting("labelSelector", "world="+w.namespace))
	return p
}

// launch runs a replica. When the test ends, it must stop cleanly and have leaked nothing.
func (w *world) launch(hub *proxy.Proxy) *replica {
	direct, err := clusters.Hub.KubeconfigFor(w.ctx, rig.SystemNamespace, rig.ControllerAccount)
	w.must(err)
	kubeconfig, err := hub.Kubeconfig(direct)
	w.must(err)
	controller, err := clusters.StartController(w.ctx, rig.ControllerOptions{Kubeconfig: kubeconfig, Env: []string{"SYSTEM_NAMESPACE=" + w.system}, NoWait: true})
	w.must(err)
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

// writes counts the replica's audit lines.
func (r *replica) writes() int { return strings.Count(r.Log(), `"audit"`) }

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
