package settings_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tekton-syncer/tekton-syncer/pkg/apis/syncer"
	"github.com/tekton-syncer/tekton-syncer/pkg/internal/plan/settings"
)

func TestShippedExampleExplainsEveryKeyWithItsDefault(t *testing.T) {
	file, err := os.ReadFile("../../../../config/400-config-syncer.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var shipped, example corev1.ConfigMap
	if err := yaml.UnmarshalStrict(file, &shipped); err != nil {
		t.Fatal(err)
	}
	text := shipped.Data["_example"]
	if shipped.Name != syncer.SettingsConfigMap || len(shipped.Data) != 1 {
		t.Errorf("ConfigMap %s ships %d keys; applying it again would reset any but _example", shipped.Name, len(shipped.Data))
	}
	if err := yaml.UnmarshalStrict([]byte(text), &example.Data); err != nil {
		t.Fatal(err)
	}

	if diff := cmp.Diff(settings.Keys(), slices.Sorted(maps.Keys(example.Data))); diff != "" {
		t.Errorf("-settings +example:\n%s", diff)
	}
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		if !strings.HasPrefix(paragraph, "#") {
			t.Errorf("no comment explains %q", paragraph)
		}
	}
	got, err := settings.Parse(&example)
	if err != nil {
		t.Fatal(err)
	}
	got.Fleet = nil
	if diff := cmp.Diff(settings.Default(), got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-defaults +example:\n%s", diff)
	}
}
