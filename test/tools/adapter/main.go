// Command adapter stands in for tekton-kueue in the tests: it has Kueue's job framework
// keep a Workload for each PipelineRun, and start and stop the run as that is admitted and evicted.
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	tektonv1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/jobframework"
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := serve(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), kueue.AddToScheme(scheme), tektonv1.AddToScheme(scheme)); err != nil {
		return err
	}
	cluster, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme:     scheme,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{MaxConcurrentReconciles: 8},
	})
	if err != nil {
		return err
	}
	if err := jobframework.SetupWorkloadOwnerIndex(ctx, manager.GetFieldIndexer(), pipelineRunKind); err != nil {
		return err
	}
	newReconciler := jobframework.NewGenericReconcilerFactory(func() jobframework.GenericJob { return &job{} })
	//nolint:staticcheck // The job framework takes the older kind of event recorder.
	reconciler, err := newReconciler(ctx, manager.GetClient(), manager.GetFieldIndexer(), manager.GetEventRecorderFor("adapter"))
	if err != nil {
		return err
	}
	if err := reconciler.SetupWithManager(manager); err != nil {
		return err
	}
	return manager.Start(ctx)
}
