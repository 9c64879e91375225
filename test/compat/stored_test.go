package compat_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig"
)

// releasedManager is the field manager of every write that the released controller made.
const releasedManager = "tekton-syncer"

// stored is an object from testdata/stored. Those were read back from API servers that the
// released controller had written to, and lack only what an API server fills in.
type stored struct {
	cluster *rig.Cluster
	ref     string
	uid     types.UID
}

// store creates the objects of one file as the released controller did.
func (w *world) store(t *testing.T, c *rig.Cluster, file string) (objects []stored) {
	t.Helper()
	w.values["now"] = time.Now().UTC().Format(metav1.RFC3339Micro)
	w.values["an-hour-ago"] = time.Now().Add(-time.Hour).UTC().Truncate(time.Millisecond).Format(time.RFC3339Nano)
	templates, err := w.Read(testdata + "stored/" + file)
	fixture.Must(t, err)
	for _, template := range templates {
		object := w.fill(t, template)
		plural, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		ref := fmt.Sprintf("%s/%s/%s", plural.Resource, object.GetNamespace(), object.GetName())
		resource, _ := client(c, ref)
		created, err := resource.Create(t.Context(), object, metav1.CreateOptions{FieldManager: releasedManager})
		fixture.Must(t, err)
		if status, has := object.Object["status"]; has {
			created.Object["status"] = status
			_, err = resource.UpdateStatus(t.Context(), created, metav1.UpdateOptions{FieldManager: releasedManager})
			fixture.Must(t, err)
		}
		objects = append(objects, stored{cluster: c, ref: ref, uid: created.GetUID()})
	}
	return objects
}

func (w *world) fill(t *testing.T, template *unstructured.Unstructured) *unstructured.Unstructured {
	text, err := template.MarshalJSON()
	fixture.Must(t, err)
	filled := os.Expand(string(text), func(name string) string {
		if w.values[name] == "" {
			t.Fatalf("%s has no value for ${%s}", path.Join(template.GetNamespace(), template.GetName()), name)
		}
		return w.values[name]
	})
	object := &unstructured.Unstructured{}
	fixture.Must(t, object.UnmarshalJSON([]byte(filled)))
	return object
}

// kept passes if none of the objects has been deleted or made again.
func kept(objects []stored) rig.Check {
	return func(ctx context.Context) error {
		for _, s := range objects {
			object, err := read(ctx, s.cluster, s.ref)
			if err != nil {
				return fmt.Errorf("%s was not kept: %w", s.ref, err)
			}
			if object.GetUID() != s.uid || object.GetDeletionTimestamp() != nil {
				return fmt.Errorf("%s was deleted or made again", s.ref)
			}
		}
		return nil
	}
}

// watchField sees every version of an object from now on. The function that it returns
// reports the first in which the JSONPath template gave anything else than now.
func watchField(t *testing.T, c *rig.Cluster, ref, template string) (stop func() error) {
	t.Helper()
	object := get(t, c, ref)
	want, err := field(object, template)
	fixture.Must(t, err)
	resource, name := client(c, ref)
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: object.GetResourceVersion()}
	versions, err := resource.Watch(t.Context(), options)
	fixture.Must(t, err)
	result := make(chan error, 1)
	go func() {
		defer close(result)
		for event := range versions.ResultChan() {
			// Stopping the watch may give a last event that holds an error.
			if version, isObject := event.Object.(*unstructured.Unstructured); isObject && version.GetName() == name {
				if got, err := field(version, template); err != nil || got != want {
					result <- cmp.Or(err, fmt.Errorf("%s had %q for %s, in place of %q", ref, got, template, want))
					return
				}
			}
		}
	}()
	return func() error {
		versions.Stop()
		return <-result
	}
}
