package controller

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
)

// probes answers the kubelet. Knative's own server has a fixed port, and knows nothing of our caches.
type probes struct {
	hub atomic.Pointer[hub.Cache]
}

func serveProbes(ctx context.Context, address string) (*probes, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	p := &probes{}
	mux := http.NewServeMux()
	mux.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/readiness", p.readiness)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // It ends with the process.
	return p, nil
}

// readiness passes while this replica could deliver, so that a rollout does not replace
// one that has good settings with one that has none. No spoke has a say in it.
func (p *probes) readiness(w http.ResponseWriter, _ *http.Request) {
	if h := p.hub.Load(); h == nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
	} else if err := h.ReadyToPlan(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
