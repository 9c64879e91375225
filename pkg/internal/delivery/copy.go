package delivery

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/expiry"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/object"
)

// hubOnlyDomains, and the domains under them, hold labels and annotations that would
// have a tool on the spoke prune, overwrite or spread a copy, or lend it a cloud identity.
var hubOnlyDomains = []string{
	syncer.GroupName,
	// Tracking.
	"argocd.argoproj.io", "toolkit.fluxcd.io", "helm.sh", "applyset.kubernetes.io", "config.k8s.io", "kapp.k14s.io", "configmanagement.gke.io",
	// CA injection.
	"service.beta.openshift.io", "service.alpha.openshift.io", "trust.cert-manager.io",
	// Other copiers.
	"reflector.v1.k8s.emberstack.com", "replicator.v1.mittwald.de", "kubed.appscode.com", "generate.kyverno.io", "reconcile.external-secrets.io",
	// Workload identity.
	"eks.amazonaws.com", "iam.gke.io", "azure.workload.identity",
}

var hubOnlyKeys = []string{
	corev1.LastAppliedConfigAnnotation,
	// Argo CD's default tracking label.
	"app.kubernetes.io/instance",
	"config.openshift.io/inject-trusted-cabundle",
	// Names the account's generated pull Secret on the hub.
	"openshift.io/internal-registry-pull-secret-ref",
}

func hubOnly(key, value string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.Contains(hubOnlyKeys, key) || key == "app.kubernetes.io/managed-by" && value == "Helm" ||
		slices.ContainsFunc(hubOnlyDomains, func(d string) bool { return domain == d || strings.HasSuffix(domain, "."+d) })
}

// Portable strips a source of all that a copy does not get. It keeps the version, to tell which was read.
func Portable(source *object.Object) *object.Object {
	stripped := *source
	stripped.ObjectMeta = metav1.ObjectMeta{
		Namespace: source.Namespace, Name: source.Name, ResourceVersion: source.ResourceVersion,
		Labels: maps.Clone(source.Labels), Annotations: maps.Clone(source.Annotations),
	}
	maps.DeleteFunc(stripped.Labels, hubOnly)
	maps.DeleteFunc(stripped.Annotations, hubOnly)
	// Links are granted one by one.
	stripped.Secrets, stripped.PullSecrets = nil, nil
	return &stripped
}

// follow gives a copy the source's content. Labels and annotations that the spoke
// added stay, or we would fight its webhooks; those that the source has lost go.
func follow(edit, source, before *object.Object) {
	edit.Type, edit.Immutable, edit.Data, edit.Text, edit.Automount = source.Type, source.Immutable, source.Data, source.Text, source.Automount
	if before != nil {
		for key := range before.Labels {
			delete(edit.Labels, key)
		}
		for key := range before.Annotations {
			delete(edit.Annotations, key)
		}
	}
	maps.Copy(edit.Labels, source.Labels)
	maps.Copy(edit.Annotations, source.Annotations)
}

// sameContent compares all but owners and links.
func sameContent(a, b *object.Object) bool {
	isLinkRecord := func(key, _ string) bool { return key == syncer.AnnotationLinks || key == syncer.LabelLinked }
	same := func(a, b map[string]string) bool {
		a, b = maps.Clone(a), maps.Clone(b)
		maps.DeleteFunc(a, isLinkRecord)
		maps.DeleteFunc(b, isLinkRecord)
		return maps.Equal(a, b)
	}
	sameAutomount := (a.Automount == nil) == (b.Automount == nil) && (a.Automount == nil || *a.Automount == *b.Automount)
	return a.SameData(b) && a.Immutable == b.Immutable && sameAutomount && same(a.Labels, b.Labels) && same(a.Annotations, b.Annotations)
}

// ExpiryOf finds the certificate or token in a source that ends first.
func ExpiryOf(source *object.Object) expiry.Finding {
	data := map[string][]byte{}
	maps.Copy(data, source.Data)
	for key, text := range source.Text {
		data[key] = []byte(text)
	}
	finding, _ := expiry.Scan(data)
	return finding
}
