package hub

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

// ChoiceTerm is how long a choice lasts unless it is renewed.
const ChoiceTerm = 30 * time.Second

const (
	// labelChoice marks the Leases that are choices; annotationWorkload names their Workloads.
	labelChoice        = syncer.GroupName + "/hold"
	annotationWorkload = syncer.GroupName + "/workload"
)

// Choice says which of a held Workload's nominees gets the copies. It is a Lease
// in our namespace, so that replicas agree on it and a restart keeps it.
type Choice struct {
	Workload types.NamespacedName
	Spoke    string
	Renewed  time.Time

	name, version string
}

func choiceOf(lease *coordinationv1.Lease) *Choice {
	workload, _ := cache.ParseObjectName(lease.Annotations[annotationWorkload])
	return &Choice{
		Workload: workload.AsNamespacedName(),
		Spoke:    ptr.Deref(lease.Spec.HolderIdentity, ""),
		Renewed:  ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time,
		name:     lease.Name, version: lease.ResourceVersion,
	}
}

func choiceName(w *Workload) string { return "hold-" + string(w.UID) }

// Choice gives the Workload's choice, or nil if none was ever made.
func (h *Hub) Choice(w *Workload) *Choice { return h.Choices.Get(h.SystemNamespace, choiceName(w)) }

// Choose replaces the choice that was seen, and fails if another got there first.
// An empty spoke gives the choice up.
func (h *Hub) Choose(ctx context.Context, w *Workload, seen *Choice, spoke string, now time.Time) (*Choice, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:        choiceName(w),
			Labels:      map[string]string{labelChoice: "true"},
			Annotations: map[string]string{annotationWorkload: w.Namespace + "/" + w.Name},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &spoke,
			RenewTime:            &metav1.MicroTime{Time: now},
			LeaseDurationSeconds: new(int32(ChoiceTerm / time.Second)),
		},
	}
	leases := h.Clients.Kube.CoordinationV1().Leases(h.SystemNamespace)
	var err error
	if seen == nil {
		lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease.ResourceVersion = seen.version
		lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, err
	}
	h.Choices.Assume(lease)
	return choiceOf(lease), nil
}

// StillNominates asks the hub itself, not the cache, whether the spoke may yet get the Workload.
func (h *Hub) StillNominates(ctx context.Context, w *Workload, spoke string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	live, err := h.Clients.Kueue.KueueV1beta2().Workloads(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && live.UID == w.UID && WorkloadOf(live).Nominates(spoke), err
}

// DropSpentChoices deletes the choices that decide nothing any more. It leaves each
// for two terms: a replica whose cache still showed nominees would take a missing
// Lease for one never made, and deliver to a second spoke.
func (h *Hub) DropSpentChoices(ctx context.Context, now time.Time) error {
	for _, choice := range h.Choices.List(h.SystemNamespace) {
		if err := h.Err(); err != nil {
			return err
		}
		w := h.Workloads.Get(choice.Workload.Namespace, choice.Workload.Name)
		if now.Sub(choice.Renewed) < 2*ChoiceTerm || w != nil && choiceName(w) == choice.name && w.Live && w.Cluster == "" {
			continue
		}
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		err := h.Clients.Kube.CoordinationV1().Leases(h.SystemNamespace).Delete(request, choice.name,
			metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &choice.version}})
		cancel()
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}
