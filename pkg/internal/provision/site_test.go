package provision

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
)

func fixture(kind Kind, hub string, spec Spec) *Fixture {
	f := &Fixture{Kind: kind, Spec: spec, ObjectMeta: metav1.ObjectMeta{Name: "x"}}
	if hub != "" {
		f.Labels = map[string]string{syncer.LabelHub: hub, syncer.LabelProvisioned: "true"}
	}
	return f
}

func quota(cpu string, scopes ...corev1.ResourceQuotaScope) Spec {
	return Spec{Quota: &corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"cpu": resource.MustParse(cpu)}, Scopes: scopes}}
}

func TestFollowTouchesOnlyWhatWeMade(t *testing.T) {
	for name, c := range map[string]struct {
		found  *Fixture
		source Spec
		want   Verb
	}{
		"same":              {fixture(ResourceQuota, "us", quota("1")), quota("1000m"), ""},
		"changed":           {fixture(ResourceQuota, "us", quota("1")), quota("2"), Update},
		"other scopes":      {fixture(ResourceQuota, "us", quota("1")), quota("1", corev1.ResourceQuotaScopeTerminating), Recreate},
		"other role":        {fixture(RoleBinding, "us", Spec{Role: rbacv1.RoleRef{Name: "view"}}), Spec{Role: rbacv1.RoleRef{Name: "edit"}}, Recreate},
		"other queue":       {fixture(LocalQueue, "us", Spec{ClusterQueue: "a"}), Spec{ClusterQueue: "b"}, Recreate},
		"the spoke's own":   {fixture(LocalQueue, "", Spec{ClusterQueue: "a"}), Spec{ClusterQueue: "b"}, ""},
		"another hub's own": {fixture(LocalQueue, "them", Spec{ClusterQueue: "a"}), Spec{ClusterQueue: "b"}, ""},
	} {
		site := Site{Hub: "us", Name: "team", Fixtures: []*Fixture{c.found}}
		var got Verb
		for _, step := range site.Follow([]*Fixture{fixture(c.found.Kind, "", c.source)}, Claims{}) {
			got += step.Verb
		}
		if surplus := site.Surplus(nil, Contents...); got != c.want || (len(surplus) == 1) != c.found.MadeBy("us") {
			t.Errorf("%s: got %q and the surplus %v, want %q", name, got, surplus, c.want)
		}
	}
}

func TestNamespaceGetsOnlyTheNamedLabels(t *testing.T) {
	source := &Fixture{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{"team": "a", "pod-security.kubernetes.io/enforce": "privileged", syncer.LabelHub: "them"},
		Annotations: map[string]string{"openshift.io/sa.scc.uid-range": "0/1"},
	}}
	site := Site{Hub: "us", Name: "team"}
	site.Namespace = site.Found(source, []string{"absent", syncer.LabelHub, "team"}, Claims{})[0].New
	want := map[string]string{syncer.LabelHub: "us", syncer.LabelProvisioned: "true", "team": "a"}
	if keys := slices.Sorted(maps.Keys(site.Namespace.Annotations)); !maps.Equal(site.Namespace.Labels, want) ||
		!slices.Equal(keys, []string{syncer.AnnotationClaims, syncer.AnnotationCopiedLabels}) {
		t.Fatalf("made %+v", site.Namespace.ObjectMeta)
	}
	site.Namespace.Labels["spoke's"], want["spoke's"] = "own", "own"
	if steps := site.Found(source, []string{"spoke's", "team"}, Claims{}); len(steps) > 0 {
		t.Errorf("with nothing to change: %+v", steps)
	}
	delete(want, "team")
	if got := site.Found(source, nil, Claims{})[0].New.Labels; !maps.Equal(got, want) {
		t.Errorf("with the setting emptied the labels are %v, want %v", got, want)
	}
	site.Namespace = fixture(Namespace, "them", Spec{})
	if steps := append(site.Found(source, []string{"team"}, Claims{}), site.Record(Unrecorded())...); len(steps) > 0 {
		t.Errorf("changes another hub's namespace: %+v", steps)
	}
}

func TestRecordsThatDifferKeepTheLongest(t *testing.T) {
	asks := Claims{}.Observe(demand(map[Holder]string{app: "provision=true"}), healthy, nil, start)
	left := asks.Observe(demand(nil), healthy, nil, start)
	for _, records := range [][]Claims{{asks, left}, {left, asks}, {{}, asks}} {
		site := Site{Hub: "us"}
		for _, record := range records {
			site.Fixtures = append(site.Fixtures, site.made(LocalQueue, "q", Spec{}, record))
		}
		if got, _ := site.Claims(); got.String() != asks.String() {
			t.Errorf("%v read as %v", records, got)
		}
	}
}

func TestBindingsLoseTheSubjectsThatDifferByCluster(t *testing.T) {
	for subject, kept := range map[rbacv1.Subject]bool{
		{Kind: "User", Name: "alice"}:                                           true,
		{Kind: "Group", Name: "developers"}:                                     true,
		{Kind: "ServiceAccount", Name: "build"}:                                 true,
		{Kind: "ServiceAccount", Namespace: "team", Name: "build"}:              true,
		{Kind: "User", Name: "system:serviceaccount:team:build"}:                true,
		{Kind: "Group", Name: "system:serviceaccounts:team"}:                    true,
		{Kind: "ServiceAccount", Namespace: "other", Name: "build"}:             false,
		{Kind: "User", Name: "system:serviceaccount:other:build"}:               false,
		{Kind: "User", Name: "system:anonymous"}:                                false,
		{Kind: "Group", Name: "system:authenticated"}:                           false,
		{Kind: "Group", Name: "system:serviceaccounts"}:                         false,
		{Kind: "Group", Name: "system:serviceaccounts:team-of-somebody-else's"}: false,
	} {
		tenant := Tenant{Name: "team", Fixtures: []*Fixture{fixture(RoleBinding, "", Spec{Subjects: []rbacv1.Subject{subject}})}}
		fixtures, notes := tenant.Furnishings()
		if told := len(notes) == 1 && strings.Contains(notes[0].String(), subject.Name); (len(fixtures) == 1) != kept || told == kept {
			t.Errorf("%v: got %v and %v", subject, fixtures, notes)
		}
	}
}
