// Package installation finds out, from outside the controller, how it is set up on a hub.
package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/hub"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/install"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/spoke/connect"
)

// Installation is a hub, reached with the user's own credentials. Those may allow
// little, so each part that could not be read keeps its error.
type Installation struct {
	// Identity.Name is empty if it could not be learnt.
	hub.Client
	Config *rest.Config

	Deployment    *appsv1.Deployment
	DeploymentErr error
}

// Find takes from the controller's Deployment whatever the given identity leaves empty.
func Find(ctx context.Context, config *rest.Config, given hub.Identity) (*Installation, error) {
	clients, err := hub.NewClients(config)
	if err != nil {
		return nil, err
	}
	i := &Installation{Client: hub.Client{Identity: given, Clients: clients}, Config: config}
	i.Deployment, i.DeploymentErr = i.Kube.AppsV1().Deployments(i.SystemNamespace).Get(ctx, install.DeploymentName,
		metav1.GetOptions{})
	if err := i.DeploymentErr; err != nil {
		i.Deployment = nil
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("cannot read the hub; check your kubeconfig and --context: %w", err)
		}
	}

	kueueNamespace, _ := i.Env(ctx, install.EnvKueueNamespace)
	i.KueueNamespace = cmp.Or(given.KueueNamespace, kueueNamespace, kueueconfig.DefaultNamespace)
	name, known := i.Env(ctx, install.EnvHubName)
	i.Name = cmp.Or(given.Name, name)
	if i.Name == "" && known {
		if system, err := i.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{}); err == nil {
			i.Name = string(system.UID)
		}
	}
	return i, nil
}

// Env gives one of the controller's variables as it reads them, which is empty if it is not set.
// It does not know one that comes from a Secret, which it does not read.
func (i *Installation) Env(ctx context.Context, name string) (value string, known bool) {
	if i.Deployment == nil {
		return "", false
	}
	containers := i.Deployment.Spec.Template.Spec.Containers
	container := containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "controller" }))]
	for _, variable := range slices.Backward(container.Env) {
		switch from := variable.ValueFrom; {
		case variable.Name != name:
		case from == nil:
			return strings.TrimSpace(variable.Value), true
		case from.ConfigMapKeyRef != nil:
			config, err := i.Kube.CoreV1().ConfigMaps(i.SystemNamespace).Get(ctx, from.ConfigMapKeyRef.Name,
				metav1.GetOptions{})
			if err != nil {
				return "", apierrors.IsNotFound(err)
			}
			return strings.TrimSpace(config.Data[from.ConfigMapKeyRef.Key]), true
		default:
			return "", false
		}
	}
	return "", len(container.EnvFrom) == 0
}

// Settings reads config-syncer. With an error it gives the defaults. The error
// is a message.Message if the ConfigMap was read and is wrong.
func (i *Installation) Settings(ctx context.Context) (*settings.Settings, error) {
	config, err := i.Kube.CoreV1().ConfigMaps(i.SystemNamespace).Get(ctx, syncer.SettingsConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return settings.Default(), nil
	}
	if err != nil {
		return settings.Default(), err
	}
	parsed, err := settings.Parse(config)
	if err != nil {
		return settings.Default(), message.New(syncer.ReasonSettingsInvalid, "ConfigMap %q cannot be read: %v",
			syncer.SettingsConfigMap, err)
	}
	return parsed, nil
}

// ErrOutOfReach is for a spoke that the controller may well reach, but the user cannot.
var ErrOutOfReach = errors.New("its kubeconfig is out of reach")

// Connect makes a client with the credentials that the controller has for a spoke. Its error
// is either ErrOutOfReach or a message.Message that tells what stops the controller too.
func (i *Installation) Connect(ctx context.Context, cluster *hub.Cluster) (*spoke.Client, error) {
	// The path is one in the controller's pod. Here it would be a file of the user's.
	if cluster.Path != "" {
		return nil, fmt.Errorf("%w: it is a file in the controller's pod", ErrOutOfReach)
	}
	if cluster.Profile != "" {
		return nil, fmt.Errorf("%w: it has a ClusterProfile, whose plugin is in the controller's pod", ErrOutOfReach)
	}
	data, err := connect.Kubeconfig(ctx, &i.Client, cluster)
	if message.Of(err).Reason == syncer.ReasonHubUnreadable {
		return nil, fmt.Errorf("%w: you cannot get Secret %q in namespace %q", ErrOutOfReach, cluster.Secret,
			i.KueueNamespace)
	}
	if err != nil {
		return nil, err
	}
	return connect.Open(&i.Client, cluster, data)
}

// ConnectTo is Connect for the MultiKueueCluster of that name.
func (i *Installation) ConnectTo(ctx context.Context, name string) (*spoke.Client, error) {
	cluster, err := i.Kueue.KueueV1beta2().MultiKueueClusters().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, message.New(syncer.ReasonKubeconfigMissing, "The hub has no MultiKueueCluster %q.", name).
			WithFix("Create it again, or start the run anew.")
	case err != nil:
		return nil, fmt.Errorf("%w: you cannot get MultiKueueCluster %q", ErrOutOfReach, name)
	default:
		return i.Connect(ctx, hub.ClusterOf(cluster))
	}
}
