package proxy_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

const (
	patience = 30 * time.Second
	// moment is how long a test waits for something that must not happen.
	moment = 200 * time.Millisecond
	secret = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}`
)

// bench is a client, a Proxy, and a server that answers with one Secret and sends a watch event on demand.
type bench struct {
	*proxy.Proxy
	config *rest.Config
	client *corev1client.CoreV1Client
	served atomic.Int32
	events chan struct{}
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	b := &bench{events: make(chan struct{}, 1)}
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(b.answer))
	upstream.EnableHTTP2 = true
	upstream.StartTLS()
	t.Cleanup(upstream.Close)
	config := &rest.Config{Host: upstream.URL, BearerToken: "token", QPS: -1}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw})
	var err error
	if b.Proxy, err = proxy.Start(config, upstream.TLS.Certificates[0]); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	config.Host = b.URL
	b.config, b.client = config, corev1client.NewForConfigOrDie(config)
	return b
}

func (b *bench) answer(w http.ResponseWriter, r *http.Request) {
	b.served.Add(1)
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Header.Get("Authorization") != "Bearer token":
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Query().Get("watch") == "":
		_, _ = fmt.Fprint(w, secret)
	default:
		for http.NewResponseController(w).Flush() == nil {
			select {
			case _, more := <-b.events:
				if !more {
					return
				}
				_, _ = fmt.Fprintf(w, `{"type": "ADDED", "object": %s}`, secret)
			case <-r.Context().Done():
				return
			}
		}
	}
}

func (b *bench) get(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return b.client.RESTClient().Get().Namespace("team").Resource("secrets").Name("a").MaxRetries(0).Do(ctx).Error()
}

func (b *bench) mustGet(t *testing.T) {
	t.Helper()
	if err := b.get(t.Context(), patience); err != nil {
		t.Fatal(err)
	}
}

func (b *bench) watch(t *testing.T) watch.Interface {
	t.Helper()
	w, err := b.client.Secrets("").Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Stop)
	return w
}

func expect(t *testing.T, w watch.Interface, want string) {
	t.Helper()
	got, wait := "silence", patience
	if want == got {
		wait = moment
	}
	select {
	case event := <-w.ResultChan():
		if got = "end"; event.Type == watch.Added {
			got = "event"
		}
	case <-time.After(wait):
	}
	if got != want {
		t.Fatalf("the watch gave %s, want %s", got, want)
	}
}

func TestRequestsAreDescribed(t *testing.T) {
	b := newBench(t)
	for call, want := range map[string]string{
		"GET /version":                         "get /version /",
		"GET /api/v1/secrets":                  "list secrets /",
		"GET /api/v1/namespaces/team":          "get namespaces /team",
		"PUT /api/v1/namespaces/team/finalize": "update namespaces/finalize /team",
		"POST /api/v1/namespaces/team/secrets": "create secrets team/",
		"PATCH /apis/tekton.dev/v1beta1/namespaces/team/customruns/a/status": "patch customruns/status team/a",
		"DELETE /api/v1/namespaces/team/secrets/a":                           "delete secrets team/a",
		"DELETE /api/v1/namespaces/team/secrets":                             "deletecollection secrets team/",
	} {
		method, path, _ := strings.Cut(call, " ")
		start := time.Now()
		if err := b.client.RESTClient().Verb(method).AbsPath(path).Do(t.Context()).Error(); err != nil {
			t.Fatal(err)
		}
		if got := b.Requests(proxy.Since(start)); len(got) != 1 || !strings.HasSuffix(got[0].String(), " "+want+": 200") {
			t.Errorf("%s was recorded as %v, want %s", call, got, want)
		}
	}
	if writes := b.Requests(proxy.Writes); len(writes) != 5 {
		t.Errorf("the writes are %v, want 5", writes)
	}
}

func TestDelayHoldsRequestsAndEvents(t *testing.T) {
	b := newBench(t)
	w := b.watch(t)
	b.Delay(2 * moment)
	start := time.Now()
	b.mustGet(t)
	if took := time.Since(start); took < 2*moment {
		t.Errorf("a request took %s, less than the round trip", took)
	}
	start = time.Now()
	b.events <- struct{}{}
	expect(t, w, "event")
	if took := time.Since(start); took < moment {
		t.Errorf("an event took %s, less than half the round trip", took)
	}
}

func TestHangEnds(t *testing.T) {
	b := newBench(t)
	w := b.watch(t)
	end := b.Hang(proxy.All)
	b.events <- struct{}{}
	expect(t, w, "silence")
	if err := b.get(t.Context(), moment); !errors.Is(err, context.DeadlineExceeded) || b.served.Load() != 1 {
		t.Fatalf("a hung request gave %v, and the server saw %d requests", err, b.served.Load())
	}
	end()
	expect(t, w, "event")
	b.mustGet(t)
}

func TestFrozenWatchNeitherSpeaksNorCloses(t *testing.T) {
	b := newBench(t)
	w := b.watch(t)
	if count := b.Freeze(proxy.Watches); count != 1 {
		t.Fatalf("froze %d watches, want 1", count)
	}
	b.events <- struct{}{}
	close(b.events)
	expect(t, w, "silence")
	expect(t, b.watch(t), "end")
	w.Stop()
	if err := rig.Eventually(t.Context(), patience, func(context.Context) error {
		if open := b.Open(proxy.All); open > 0 {
			return fmt.Errorf("%d requests are open", open)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func TestAnswerStandsInForTheServer(t *testing.T) {
	b := newBench(t)
	b.Answer(proxy.Resource("configmaps"), apierrors.NewUnauthorized("no").Status())
	end := b.Answer(proxy.Namespace("team"), apierrors.NewTooManyRequests("later", 1).Status())
	if err := b.get(t.Context(), patience); !apierrors.IsTooManyRequests(err) || b.served.Load() != 0 {
		t.Fatalf("got %v, and the server saw %d requests", err, b.served.Load())
	}
	end()
	b.mustGet(t)
}

func TestRewriteChangesWhatIsForwarded(t *testing.T) {
	b := newBench(t)
	w := b.watch(t)
	b.Rewrite(proxy.Watches, func(u *url.URL) { u.RawQuery = "" })
	// The server takes the new watch for a get, and ends it. The old one goes on.
	expect(t, b.watch(t), "end")
	b.events <- struct{}{}
	expect(t, w, "event")
}

func TestLostAnswerWasServed(t *testing.T) {
	b := newBench(t)
	b.LoseAnswers(proxy.All)
	if err := b.get(t.Context(), patience); err == nil || b.served.Load() != 1 {
		t.Fatalf("got %v, and the server saw %d requests", err, b.served.Load())
	}
}

func TestCutClosesConnections(t *testing.T) {
	b := newBench(t)
	w := b.watch(t)
	end := b.Cut()
	expect(t, w, "end")
	if b.get(t.Context(), patience) == nil {
		t.Fatal("a request crossed the cut")
	}
	end()
	b.mustGet(t)
}

func TestDropCutsOffOneClient(t *testing.T) {
	kept := newBench(t)
	config := *kept.config
	config.UserAgent = "kueue/v0.17.8 (linux/amd64)"
	lost := &bench{client: corev1client.NewForConfigOrDie(&config)}
	keptWatch, lostWatch := kept.watch(t), lost.watch(t)

	end := kept.Drop(rig.FromKueue)
	expect(t, lostWatch, "end")
	var answer apierrors.APIStatus
	if err := lost.get(t.Context(), patience); err == nil || errors.As(err, &answer) {
		t.Errorf("a dropped request gave %v, want no answer at all", err)
	}
	expect(t, keptWatch, "silence")
	kept.mustGet(t)

	end()
	lost.mustGet(t)
}

func TestBlackholeLeavesConnectionsOpenAndDead(t *testing.T) {
	b := newBench(t)
	w := b.watch(t)
	b.Blackhole()()
	b.events <- struct{}{}
	expect(t, w, "silence")
	if err := b.get(t.Context(), moment); !errors.Is(err, context.DeadlineExceeded) || b.Connections() != 1 {
		t.Fatalf("got %v over %d connections, want a timeout over the dead one", err, b.Connections())
	}
}
