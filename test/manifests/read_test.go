// Package manifests_test checks the checkout's files, with no cluster.
package manifests_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

const root = "../.."

func read(t *testing.T, files ...string) []*unstructured.Unstructured {
	t.Helper()
	objects, err := (&rig.Rig{Root: root}).Read(files...)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

// typed refuses a field that T does not have. Tekton's CRDs would let it through.
func typed[T any](t *testing.T, object *unstructured.Unstructured) *T {
	t.Helper()
	var into T
	text, err := object.MarshalJSON()
	if err == nil {
		err = yaml.UnmarshalStrict(text, &into)
	}
	if err != nil {
		t.Fatalf("%s %s: %v", object.GetKind(), object.GetName(), err)
	}
	return &into
}

// only returns the one object of that kind in the files.
func only[T any](t *testing.T, kind string, files ...string) *T {
	t.Helper()
	objects := rig.OfKind(read(t, files...), kind)
	if len(objects) != 1 {
		t.Fatalf("%v hold %d of kind %s, want 1", files, len(objects), kind)
	}
	return typed[T](t, objects[0])
}
