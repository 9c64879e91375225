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
	"k8s.io/utils/ptr"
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

// spokeView is what one spoke has of the run. Only the goroutine that fills it touches it meanwhile.
type spokeView struct {
	name    string
	client  *spoke.Client
	clients hub.Clients
	// own is true if the credentials are the user's, so that a refusal says nothing about the controller.
	own bool

	spoke.Run

	lines    []string
	findings []finding.Finding
}

// readSpokes reads the run's spoke, or all the candidates side by side.
func (l *liveRun) readSpokes(ctx context.Context) []*spokeView {
	place := l.out.Place
	names := place.Candidates
	if place.Stage == Placed {
		names = []string{place.Spoke}
	}
	views := make([]*spokeView, len(names))
	var reading sync.WaitGroup
	for i, name := range names {
		views[i] = &spokeView{name: name}
		reading.Go(func() {
			if l.connect(ctx, views[i]) {
				l.readRun(ctx, views[i])
			}
			l.askController(ctx, views[i])
		})
	}
	reading.Wait()
	for _, s := range views {
		place.OnSpokes = append(place.OnSpokes, s.lines...)
		l.out.Findings, s.findings = append(l.out.Findings, s.findings...), nil
	}
	return views
}

func (l *liveRun) connect(ctx context.Context, s *spokeView) bool {
	var err error
	if config := l.OwnAccess[s.name]; config != nil {
		s.own = true
		s.client, err = spoke.NewClient(s.name, config)
	} else {
		s.client, err = l.ConnectTo(ctx, s.name)
	}
	if err == nil {
		s.clients, err = hub.NewClients(s.client.Config)
	}
	if m, ok := errors.AsType[message.Message](err); ok {
		s.findings = append(s.findings, fromMessage(finding.Problem, m))
	} else if err != nil {
		unchecked := finding.Finding{Severity: finding.Unchecked,
			Message: fmt.Sprintf("Spoke %q was not read, because %v.", s.name, err)}
		if errors.Is(err, installation.ErrOutOfReach) {
			unchecked.Fix = fmt.Sprintf("If you have access of your own, add --spoke-context %s=CONTEXT.", s.name)
		}
		s.findings = append(s.findings, unchecked)
	}
	return err == nil
}

// failed reports whether a request to the spoke failed, and if so says why, once.
func (s *spokeView) failed(verb, resource string, err error) bool {
	if err == nil {
		return false
	}
	m := message.Of(spoke.ClassifyError(s.name, verb, resource, "", err))
	f := fromMessage(finding.Problem, m)
	switch {
	case s.own && (apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)):
		f = finding.Finding{Severity: finding.Unchecked,
			Message: fmt.Sprintf("You may not %s %s on spoke %q.", verb, resource, s.name)}
	case s.own, m.Reason == "", m.Reason == syncer.ReasonSpokeUnreachable:
		// The controller goes another way, and askController tells what it found.
		f = finding.Finding{Severity: finding.Unchecked, Reason: m.Reason,
			Message: fmt.Sprintf("Spoke %q could not be read from this machine.", s.name),
			Fix:     "Run `kubectl syncer doctor`, or try a longer --spoke-timeout."}
	}
	if !slices.Contains(s.findings, f) {
		s.findings = append(s.findings, f)
	}
	return true
}

func (s *spokeView) addLine(format string, args ...any) {
	s.lines = append(s.lines, s.name+": "+fmt.Sprintf(format, args...))
}

func (l *liveRun) readRun(ctx context.Context, s *spokeView) {
	ctx, cancel := context.WithTimeout(ctx, l.SpokeTimeout)
	defer cancel()
	namespace, placed := l.pr.Namespace, l.out.Place.Stage == Placed
	workloads, runs := s.clients.Kueue.KueueV1beta2().Workloads(namespace),
		s.clients.Tekton.TektonV1().PipelineRuns(namespace)
	switch workload, err := workloads.Get(ctx, l.out.Place.Workload, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		s.addLine("It has no Workload for the run. If that lasts, check that it has namespace %q.", namespace)
	case s.failed("get", "workloads", err) && !apierrors.IsForbidden(err):
		return
	case err == nil:
		s.Workload = spoke.WorkloadOf(workload)
		s.describeAdmission(workload)
	}

	switch pr, err := runs.Get(ctx, l.pr.Name, metav1.GetOptions{}); {
	case !apierrors.IsNotFound(err) && s.failed("get", "pipelineruns", err):
	case err == nil && spoke.DispatchOf(pr).Workload == l.out.Place.Workload:
		s.addLine("The twin is there%s.", stateOf(pr.Status.GetCondition(apis.ConditionSucceeded)))
		s.checkManagedBy(pr)
		s.readChildren(ctx, pr)
	case placed:
		s.findings = append(s.findings, finding.Finding{Severity: finding.Problem, Reason: syncer.ReasonTwinMissing,
			Message: fmt.Sprintf("Spoke %q has no twin of the run.", s.name),
			Fix:     "If this lasts, see Kueue's log on the hub, and delete any other PipelineRun of that name there."})
	}
}

// checkManagedBy finds a twin that the spoke's Tekton ignores. Kueue makes it without the field, so a webhook set it.
func (s *spokeView) checkManagedBy(twin *pipelinev1.PipelineRun) {
	if manager := ptr.Deref(twin.Spec.ManagedBy, ""); manager != "" && manager != pipeline.ManagedBy {
		s.findings = append(s.findings, finding.Finding{Severity: finding.Problem, Reason: finding.ReasonKueueMisconfigured,
			Message: fmt.Sprintf("The twin on spoke %q has spec.managedBy %s, so Tekton there never starts it.",
				s.name, message.Quote(manager)),
			Fix: "Set multiKueueOverride: false in the spoke's ConfigMap tekton-kueue-config, and start the run again."})
	}
}

func (s *spokeView) describeAdmission(workload *kueue.Workload) {
	if !meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadQuotaReserved) {
		s.addLine("The run has no quota there: %s.", describeCondition(workload, kueue.WorkloadQuotaReserved))
		return
	}
	for _, check := range workload.Status.AdmissionChecks {
		s.addLine("AdmissionCheck %q is %s.", check.Name, describe(string(check.State), check.Message))
	}
}

// readChildren finds the twin's nested runs, and the pre-steps of them all.
func (s *spokeView) readChildren(ctx context.Context, twin *pipelinev1.PipelineRun) {
	v1, v1beta1 := s.clients.Tekton.TektonV1(), s.clients.Tekton.TektonV1beta1()
	nested := []*spoke.Twin{spoke.TwinOf(twin)}
	var preSteps []*pipelinev1beta1.CustomRun
	for i := 0; i < len(nested); i++ {
		children := metav1.ListOptions{LabelSelector: pipeline.PipelineRunLabelKey + "=" + nested[i].Name}
		if runs, err := v1.PipelineRuns(twin.Namespace).List(ctx, children); !s.failed("list", "pipelineruns", err) {
			for j := range runs.Items {
				if run := &runs.Items[j]; run.UID != twin.UID && spoke.RunOwner(run).UID == nested[i].UID {
					nested = append(nested, spoke.TwinOf(run))
				}
			}
		}
		if runs, err := v1beta1.CustomRuns(twin.Namespace).List(ctx, children); !s.failed("list", "customruns", err) {
			for j := range runs.Items {
				if run := spoke.TrimPreStep(&runs.Items[j]); run != nil {
					preSteps = append(preSteps, run)
				}
			}
		}
	}
	s.Run = spoke.RunOf(twin.Name, s.Workload, nested, preSteps)
	for _, step := range s.PreSteps {
		s.addLine("Pre-step %s is there%s.", message.Quote(step.Labels[pipeline.PipelineTaskLabelKey]),
			stateOf(step.Status.GetCondition(apis.ConditionSucceeded)))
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
func (l *liveRun) askController(ctx context.Context, s *spokeView) {
	status, err := l.Syncer.SyncerV1alpha1().Spokes().Get(ctx, s.name, metav1.GetOptions{})
	if err != nil || finding.Worst(s.findings) == finding.Problem {
		return
	}
	available := meta.FindStatusCondition(status.Status.Conditions, syncerv1alpha1.ConditionAvailable)
	if available != nil && available.Status == metav1.ConditionFalse {
		s.findings = append(s.findings, fromMessage(finding.Problem, finding.Reported(available)))
	}
}

// expectsCopies reports whether the spoke has something that could own them: the twin, or a Workload that a check holds.
func (s *spokeView) expectsCopies() bool {
	held := s.Workload != nil && s.Workload.Reserved && len(s.Workload.Checks) > 0
	return held || s.Twin != nil
}
