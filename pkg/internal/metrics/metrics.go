// Package metrics defines what we export. No series has a label for a run.
package metrics

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// The global meter passes these on to the provider that Knative sets later.
var (
	meter = otel.Meter("github.com/tekton-syncer/tekton-syncer")

	deliveries = counter("syncer.deliveries", "Runs that reached a state, by its reason.")
	writes     = counter("syncer.writes", "Writes of copies and links on a spoke.")
	repairs    = counter("syncer.repairs", "Copies and links put back after something on the spoke changed them.")
	sweeps     = counter("syncer.sweeps", "Copies deleted because they had no live owner.")

	deliveryTime = histogram("syncer.delivery.duration", "Time from a run's admission until its copies are on the spoke.")
	preStepWait  = histogram("syncer.prestep.wait", "Time from a pre-step's start until its verdict.")
	holdWait     = histogram("syncer.hold.wait", "Time for which the hold kept a run back.")
)

func counter(name, description string) metric.Int64Counter {
	return must(meter.Int64Counter(name, metric.WithDescription(description)))
}

func histogram(name, description string) metric.Float64Histogram {
	return must(meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 600)))
}

// must is for instruments, which fail only on a name that is not valid.
func must[T any](instrument T, err error) T {
	if err != nil {
		panic(err)
	}
	return instrument
}

// Spoke records for the spoke of that name.
type Spoke string

func (s Spoke) with(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributes(append(more, attribute.String("spoke", string(s)))...)
}

func byReason(reason syncer.Reason) attribute.KeyValue {
	return attribute.String("reason", string(reason))
}
func byKind(kind object.Kind) attribute.KeyValue { return attribute.String("kind", string(kind)) }

// Reached counts a run that was served, waits or was refused.
func (s Spoke) Reached(ctx context.Context, reason syncer.Reason) {
	deliveries.Add(ctx, 1, s.with(byReason(reason)))
}

// Wrote counts a write, by the action in its audit line.
func (s Spoke) Wrote(ctx context.Context, kind object.Kind, action string) {
	writes.Add(ctx, 1, s.with(byKind(kind), attribute.String("action", action)))
}

// Repaired counts a write that undid a change made on the spoke.
func (s Spoke) Repaired(ctx context.Context, kind object.Kind) {
	repairs.Add(ctx, 1, s.with(byKind(kind)))
}

// Swept counts the deletion of a copy that had no live owner.
func (s Spoke) Swept(ctx context.Context, kind object.Kind) { sweeps.Add(ctx, 1, s.with(byKind(kind))) }

// Delivered times one run's delivery.
func (s Spoke) Delivered(ctx context.Context, took time.Duration) {
	deliveryTime.Record(ctx, took.Seconds(), s.with())
}

// PreStepEnded times a pre-step.
func (s Spoke) PreStepEnded(ctx context.Context, reason syncer.Reason, took time.Duration) {
	preStepWait.Record(ctx, took.Seconds(), s.with(byReason(reason)))
}

// HoldEnded times a hold.
func (s Spoke) HoldEnded(ctx context.Context, reason syncer.Reason, took time.Duration) {
	holdWait.Record(ctx, took.Seconds(), s.with(byReason(reason)))
}
