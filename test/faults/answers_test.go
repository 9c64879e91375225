package faults_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
	"github.com/tekton-syncer/tekton-syncer/test/rig/proxy"
)

var (
	throttled     = apierrors.NewTooManyRequests("later", 1).Status()
	internalError = apierrors.NewInternalError(errors.New("broken")).Status()
)

// echoing is for a spoke, which is shown Secrets and may quote one.
func echoing(status metav1.Status) metav1.Status {
	status.Message += " " + rig.TokenPrefix
	return status
}

// expectBackoff counts retries for a while. Without back-off there would be hundreds.
func (w *world) expectBackoff(s *spoke, retries proxy.Match) {
	w.Helper()
	w.eventually(func(context.Context) error {
		all := s.Requests(retries)
		for i := 3; i < len(all); i++ {
			if all[i].At.Sub(all[i-1].At) > 1500*time.Millisecond && i < 20 {
				return nil
			}
		}
		return fmt.Errorf("the retries do not slow down: %v", all[:min(len(all), 20)])
	})
}

// refusing makes a spoke refuse to create Secrets, and returns what mends it.
type refusing func(*world, *spoke) (mend func())

func answering(status metav1.Status) refusing {
	return func(_ *world, s *spoke) func() { return s.Answer(secretWrites, echoing(status)) }
}

func TestRefusedWriteHasItsReasonBacksOffAndRecovers(t *testing.T) {
	t.Parallel()
	for reason, test := range map[syncer.Reason]struct {
		refuse refusing
		says   string
	}{
		syncer.ReasonSpokeThrottled: {answering(throttled), "limiting"},
		syncer.ReasonSpokeError:     {answering(internalError), "500"},
		syncer.ReasonQuotaExceeded:  {withoutQuota, "ResourceQuota"},
		syncer.ReasonSpokeForbidden: {withoutCreate, "create secrets"},
		syncer.ReasonSpokeRejected:  {withEchoingWebhook, "echo.example.com"},
	} {
		t.Run(string(reason), func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			mend := test.refuse(w, s)
			r := w.start()
			run := w.sendGated(s)
			w.eventually(run.Told(reason, run.Secret.Name, s.name, test.says), s.available)
			w.expectBackoff(s, secretWrites)
			w.must(preStepIs(s, run, corev1.ConditionUnknown)(w.ctx))

			preStep, preStepErr := run.PreStepOn(w.ctx, s.cluster)
			status, statusErr := s.status(w.ctx)
			metrics, err := r.Metrics(w.ctx)
			w.must(errors.Join(preStepErr, statusErr, err))
			events := eventsOf(w.ctx, run)
			w.expectNoValue("the reports", fmt.Sprint(preStep.Status, status.Status, metrics, events))
			if count := strings.Count(fmt.Sprint(events), string(reason)+": "); count != 1 {
				t.Errorf("the retries made %d events, want 1: %q", count, events)
			}

			mend()
			w.within(catchUp, time.Now(), "recovering", w.delivered(s, run), preStepIs(s, run, corev1.ConditionTrue))
			w.eventually(run.Told(syncer.ReasonDelivered))
		})
	}
}

// awaitRefusal waits until a new rule of the spoke's refuses Secrets, and returns its words.
func (w *world) awaitRefusal(s *spoke, words string) (refusal error) {
	w.eventually(func(ctx context.Context) error {
		_, refusal = s.cluster.Kube.CoreV1().Secrets(w.namespace).Create(ctx, newSecret("probe", ""), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if refusal == nil || !strings.Contains(refusal.Error(), words) {
			return errors.Join(fmt.Errorf("the spoke does not say %q", words), refusal)
		}
		return nil
	})
	return refusal
}

func withoutQuota(w *world, s *spoke) func() {
	allow := func(secrets int) {
		w.must(s.cluster.ApplyYAML(w.ctx, w.namespace, fmt.Sprintf("---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {secrets: '%d'}}}", secrets)))
	}
	allow(0)
	_ = w.awaitRefusal(s, "exceeded quota")
	return func() { allow(10) }
}

func withoutCreate(w *world, s *spoke) func() {
	w.must(s.cluster.Kube.RbacV1().ClusterRoleBindings().Delete(w.ctx, s.name+"-"+rig.SpokeRole, metav1.DeleteOptions{}))
	role := w.role(s, `
- {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch, patch, delete]}`)
	w.identity(s, role)
	return func() { w.identity(s, rig.SpokeRole) }
}

// withEchoingWebhook installs an admission webhook that quotes the Secret, in its refusal and in a warning.
func withEchoingWebhook(w *world, s *spoke) func() {
	var allowed atomic.Bool
	webhook := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var secret corev1.Secret
		if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &secret) != nil {
			out.WriteHeader(http.StatusBadRequest)
			return
		}
		echo := fmt.Sprintf("%q", secret.Data)
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: allowed.Load(), Warnings: []string{echo}, Result: &metav1.Status{Message: echo + string(review.Request.Object.Raw)},
		}
		_ = json.NewEncoder(out).Encode(review)
	}))
	webhook.TLS = &tls.Config{Certificates: []tls.Certificate{clusters.Certificate}}
	webhook.StartTLS()
	w.Cleanup(webhook.Close)
	ca, err := json.Marshal(s.cluster.Config.CAData)
	w.must(err)
	w.must(s.cluster.ApplyYAML(w.ctx, "", fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: echo.example.com
  clientConfig: {url: %[2]q, caBundle: %[3]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30`, w.namespace, webhook.URL, ca)))
	_ = w.awaitRefusal(s, rig.TokenPrefix)
	return func() { allowed.Store(true) }
}

func TestRefusedListHasItsReasonBacksOffAndRecovers(t *testing.T) {
	t.Parallel()
	for reason, refuse := range map[syncer.Reason]func(*spoke) (mend func()){
		syncer.ReasonSpokeThrottled: func(s *spoke) func() { return s.Answer(proxy.All, echoing(throttled)) },
		// Other worlds need the CRDs, so the API server is asked for a version that it really lacks.
		syncer.ReasonCRDMissing: func(s *spoke) func() {
			return s.Rewrite(proxy.All, func(u *url.URL) {
				u.Path = strings.Replace(u.Path, "/apis/tekton.dev/v1", "/apis/tekton.dev/v9", 1)
			})
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			w := newWorld(t)
			s := w.addSpoke()
			mend := refuse(s)
			w.start()
			run := w.sendGated(s)
			w.eventually(run.Told(reason, s.name), s.degraded(reason))
			w.expectBackoff(s, proxy.Verb("list").And(proxy.Resource("pipelineruns")))
			w.must(s.isNotSent(proxy.Writes)(w.ctx))

			mend()
			w.within(catchUp, time.Now(), "recovering", w.delivered(s, run), preStepIs(s, run, corev1.ConditionTrue), s.available)
		})
	}
}

func TestNamespaceTerminatesAndGoesAndReturns(t *testing.T) {
	w := newWorld(t)
	s := w.addSpoke()
	w.start()
	w.eventually(s.available)
	// The controller goes on seeing the twin, as it does until the namespace's turn comes to lose it.
	run := w.newRun()
	w.must(errors.Join(run.Create(w.ctx), s.dispatch(w.ctx, run)))
	w.eventually(run.Told(syncer.ReasonSourceMissing))
	twins := proxy.Watches.And(proxy.Resource("pipelineruns", "workloads"))
	endLag := s.Hang(twins)

	w.must(s.cluster.Kube.CoreV1().Namespaces().Delete(w.ctx, w.namespace, metav1.DeleteOptions{}))
	w.must(run.CreateSecret(w.ctx))
	w.eventually(run.Told(syncer.ReasonNamespaceTerminating, w.namespace, s.name))
	w.expectBackoff(s, secretWrites)
	w.eventually(run.Told(syncer.ReasonNamespaceMissing, w.namespace, s.name))
	endLag()

	w.must(errors.Join(s.cluster.CreateNamespace(w.ctx, w.namespace), run.Reserve(w.ctx, s.cluster), run.CreateTwin(w.ctx, s.cluster)))
	w.within(catchUp, time.Now(), "recovering", w.delivered(s, run))
}
