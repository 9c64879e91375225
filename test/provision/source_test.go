package provision_test

import (
	"testing"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

func TestACopyGoesSomeTimeAfterItsSource(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	n.annotate(namespace, map[string]string{"clusters": east.Name})
	n.createRepository(map[string]string{"provision": "true", "secrets": "pu*", "configmaps": "ca"})
	n.await(east, everything...)

	n.remove(hub, pullSecret)
	n.awaitEvent(syncer.ReasonRemovalScheduled, `Secret "pull" is no longer on the hub`)
	n.awaitGone(east, pullSecret)
	n.has(east, trustedCA)
	n.remove(hub, trustedCA)
	n.awaitGone(east, trustedCA)
	n.has(east, namespace, queue, quota)

	n.Apply(hub, hubObjects)
	n.await(east, everything...)
}
