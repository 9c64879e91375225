package metrics

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

var (
	reachable        = gauge("syncer.spoke.reachable", "", "1 while runs on the spoke can be served, else 0.")
	runs             = gauge("syncer.spoke.runs", "", "Live runs that the hub has placed on the spoke.")
	waitingRuns      = gauge("syncer.spoke.waiting_runs", "", "Runs that wait for something that blocks them.")
	copies           = gauge("syncer.spoke.copies", "", "This hub's copies on the spoke.")
	kubeconfigExpiry = gauge("syncer.kubeconfig.expiry.timestamp", "s",
		"When the spoke's kubeconfig stops working, as Unix time.")
	objectExpiry = gauge("syncer.object.expiry.timestamp", "s",
		"When a delivered object's certificate or token stops working, as Unix time.")
)

func gauge(name, unit, description string) metric.Int64ObservableGauge {
	return must(meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// Reading is a spoke's gauges at one moment.
type Reading struct {
	Reachable             bool
	Runs, Waiting, Copies int
	// KubeconfigExpiry is zero if the kubeconfig does not say.
	KubeconfigExpiry time.Time
	Expiries         map[object.Key]time.Time
}

// Observe takes a reading at each collection until the context ends. A series that a reading lacks is dropped.
func (s Spoke) Observe(ctx context.Context, read func() Reading) {
	registration := must(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		reading, up := read(), int64(0)
		if reading.Reachable {
			up = 1
		}
		o.ObserveInt64(reachable, up, s.with())
		o.ObserveInt64(runs, int64(reading.Runs), s.with())
		o.ObserveInt64(waitingRuns, int64(reading.Waiting), s.with())
		o.ObserveInt64(copies, int64(reading.Copies), s.with())
		if !reading.KubeconfigExpiry.IsZero() {
			o.ObserveInt64(kubeconfigExpiry, reading.KubeconfigExpiry.Unix(), s.with())
		}
		for key, at := range reading.Expiries {
			// Prometheus keeps the label "namespace" for the pod that it scrapes.
			o.ObserveInt64(objectExpiry, at.Unix(), s.with(byKind(key.Kind),
				attribute.String("object_namespace", key.Namespace), attribute.String("name", key.Name)))
		}
		return nil
	}, reachable, runs, waitingRuns, copies, kubeconfigExpiry, objectExpiry))
	context.AfterFunc(ctx, func() { _ = registration.Unregister() })
}
