package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	syncerv1alpha1 "github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer/v1alpha1"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/finding"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plugin/installation"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
)

// sight is what one spoke has of the run. Only the goroutine that fills it touches it meanwhile.
type sight struct {
	name    string
	client  *spoke.Client
	clients hub.Clients
	// own is true if the credentials are the user's, so that a refusal says nothing about the controller.
	own bool

	spoke.Run

	said     []string
	findings []finding.Finding
}

// look visits the run's spoke, or all its nominees side by side.
func (q *inquiry) look(ctx context.Context) []*sight {
	place := q.out.Place
	names := place.Nominees
	if place.Stage == Placed {
		names = []string{place.Spoke}
	}
	sights := make([]*sight, len(names))
	var looking sync.WaitGroup
	for i, name := range names {
		sights[i] = &sight{name: name}
		looking.Go(func() {
			if q.connect(ctx, sights[i]) {
				q.readRun(ctx, sights[i])
			}
			q.askController(ctx, sights[i])
		})
	}
	looking.Wait()
	for _, s := range sights {
		place.OnSpokes, q.out.Findings, s.findings = append(place.OnSpokes, s.said...), append(q.out.Findings, s.findings...), nil
	}
	return sights
}

func (q *inquiry) connect(ctx context.Context, s *sight) bool {
	var err error
	if config := q.OwnAccess[s.name]; config != nil {
		s.own = true
		s.client, err = spoke.NewClient(s.name, config)
	} else {
		s.client, err = q.ConnectTo(ctx, s.name)
	}
	if err == nil {
		s.clients, err = hub.NewClients(s.client.Config)
	}
	if note, ok := errors.AsType[message.Message](err); ok {
		s.findings = append(s.findings, fromNote(finding.Problem, note))
	} else if err != nil {
		unchecked := finding.Finding{Severity: finding.Unchecked, Message: fmt.Sprintf("Spoke %q was not read, because %v.", s.name, err)}
		if errors.Is(err, installation.ErrOutOfReach) {
			unchecked.Fix = fmt.Sprintf("If you have access of your own, add --spoke-context %s=CONTEXT.", s.name)
		}
		s.findings = append(s.findings, unchecked)
	}
	return err == nil
}

func (s *sight) close() {
	if s.client != nil {
		s.client.Close()
	}
}

// failed reports whether a request to the spoke failed, and if so says why, once.
func (s *sight) failed(verb, resource string, err error) bool {
	if err == nil {
		return false
	}
	note := message.Of(spoke.ClassifyError(s.name, verb, resource, "", err))
	f := fromNote(finding.Problem, note)
	switch {
	case s.own && (apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)):
		f = finding.Finding{Severity: finding.Unchecked, Message: fmt.Sprintf("You may not %s %s on spoke %q.", verb, resource, s.name)}
	case s.own, note.Reason == "", note.Reason == syncer.ReasonSpokeUnreachable:
		// The controller goes another way, and askController tells how it fares.
		f = finding.Finding{Severity: finding.Unchecked, Reason: note.Reason, Message: fmt.Sprintf("Spoke %q could not be read from this machine.", s.name),
			Fix: "Run `kubectl syncer doctor`, or try a longer --spoke-timeout."}
	}
	if !slices.Contains(s.findings, f) {
		s.findings = append(s.findings, f)
	}
	return true
}

func (s *sight) say(format string, args ...any) {
	s.said = append(s.said, s.name+": "+fmt.Sprintf(format, args...))
}

func (q *inquiry) readRun(ctx context.Context, s *sight) {
	ctx, cancel := context.WithTimeout(ctx, q.SpokeTimeout)
	defer cancel()
	namespace, placed := q.pr.Namespace, q.out.Place.Stage == Placed

	switch workload, err := s.clients.Kueue.KueueV1beta2().Workloads(namespace).Get(ctx, q.out.Place.Workload, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		s.say("It has no Workload for the run. If that lasts, check that it has namespace %q.", namespace)
	case s.failed("get", "workloads", err) && !apierrors.IsForbidden(err):
		return
	case err == nil:
		s.Workload = spoke.WorkloadOf(workload)
		s.sayAdmission(workload)
	}

	switch pr, err := s.clients.Tekton.TektonV1().PipelineRuns(namespace).Get(ctx, q.pr.Name, metav1.GetOptions{}); {
	case !apierrors.IsNotFound(err) && s.failed("get", "pipelineruns", err):
	case err == nil && spoke.DispatchOf(pr).Workload == q.out.Place.Workload:
		s.say("The twin is there%s.", stateOf(pr.Status.GetCondition(apis.ConditionSucceeded)))
		s.readFamily(ctx, pr)
	case placed:
		s.findings = append(s.findings, finding.Finding{Severity: finding.Problem, Reason: syncer.ReasonTwinMissing,
			Message: fmt.Sprintf("Spoke %q has no twin of the run.", s.name), Fix: "If this lasts, see Kueue's log on the hub, and delete any other PipelineRun of that name there."})
	}
}

func (s *sight) sayAdmission(workload *kueue.Workload) {
	if !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadQuotaReserved) {
		s.say("The run has no quota there: %s.", wordsOf(workload, kueue.WorkloadQuotaReserved))
		return
	}
	for _, check := range workload.Status.AdmissionChecks {
		s.say("AdmissionCheck %q is %s.", check.Name, words(string(check.State), check.Message))
	}
}

// readFamily finds the twin's nested runs, and the pre-steps of them all.
func (s *sight) readFamily(ctx context.Context, twin *pipelinev1.PipelineRun) {
	family := []*spoke.Twin{spoke.TwinOf(twin)}
	var preSteps []*pipelinev1beta1.CustomRun
	for i := 0; i < len(family); i++ {
		children := metav1.ListOptions{LabelSelector: pipeline.PipelineRunLabelKey + "=" + family[i].Name}
		if runs, err := s.clients.Tekton.TektonV1().PipelineRuns(twin.Namespace).List(ctx, children); !s.failed("list", "pipelineruns", err) {
			for j := range runs.Items {
				if run := &runs.Items[j]; run.UID != twin.UID && spoke.RunOwner(run).UID == family[i].UID {
					family = append(family, spoke.TwinOf(run))
				}
			}
		}
		if runs, err := s.clients.Tekton.TektonV1beta1().CustomRuns(twin.Namespace).List(ctx, children); !s.failed("list", "customruns", err) {
			for j := range runs.Items {
				if run := spoke.TrimPreStep(&runs.Items[j]); run != nil {
					preSteps = append(preSteps, run)
				}
			}
		}
	}
	s.Run = spoke.RunOf(twin.Name, s.Workload, family, preSteps)
	for _, step := range s.PreSteps {
		s.say("Pre-step %s is there%s.", message.Quote(step.Labels[pipeline.PipelineTaskLabelKey]), stateOf(step.Status.GetCondition(apis.ConditionSucceeded)))
	}
}

// stateOf gives only the reason. The message of a twin may quote a step's output.
func stateOf(condition *apis.Condition) string {
	if condition == nil {
		return ", with no status yet"
	}
	return ", with the reason " + message.Shorten(condition.Reason, 80)
}

// askController adds the Spoke's status, if that is bad and nothing seen from here says why. Few users may read it.
func (q *inquiry) askController(ctx context.Context, s *sight) {
	status, err := q.Syncer.SyncerV1alpha1().Spokes().Get(ctx, s.name, metav1.GetOptions{})
	if err != nil || finding.Worst(s.findings) == finding.Problem {
		return
	}
	if available := meta.FindStatusCondition(status.Status.Conditions, syncerv1alpha1.ConditionAvailable); available != nil && available.Status == metav1.ConditionFalse {
		s.findings = append(s.findings, fromNote(finding.Problem, message.New(syncer.Reason(available.Reason), "The controller reports: %s", available.Message)))
	}
}

// expectsCopies reports whether the spoke has something that could own them: the twin, or a Workload that a check holds.
func (s *sight) expectsCopies() bool {
	return s.Twin != nil || s.Workload != nil && s.Workload.Reserved && len(s.Workload.Checks) > 0
}
