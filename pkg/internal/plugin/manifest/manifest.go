// Package manifest reads the files that pipeline authors write, with no cluster at hand.
package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode"
	pacv1alpha1 "github.com/openshift-pipelines/pipelines-as-code/pkg/apis/pipelinesascode/v1alpha1"
	"github.com/tektoncd/pipeline/pkg/apis/pipeline"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	tektonscheme "github.com/tektoncd/pipeline/pkg/client/clientset/versioned/scheme"
	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"knative.dev/pkg/apis"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// File is one input.
type File struct {
	Name string
	Data []byte
}

// Document is one object in a file.
type Document struct {
	// Source is the file and line, such as "push.yaml:12".
	Source string
	// Object is a v1 PipelineRun, Pipeline or Task, a Repository, or a Namespace, ServiceAccount,
	// ConfigMap or Secret. A Secret's values are dropped unread.
	Object metav1.Object
}

// Set is all that was read.
type Set struct {
	Documents []Document
	// Ignored tells of fields and documents that look like mistakes.
	Ignored []string
}

// Read reads YAML or JSON. Pipelines-as-Code's placeholders take the given values, and
// those with none become stand-ins: see HasPlaceholder. No error quotes a value in a file.
func Read(ctx context.Context, files []File, values map[string]string) (*Set, error) {
	set := &Set{}
	scale := &scale{}
	for _, file := range files {
		text, err := toUTF8(file.Data)
		if err == nil {
			text, err = fillPlaceholders(unescapeJSON(text), values)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		if err := set.read(ctx, file.Name, text, scale); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// read parses twice. Version 3 of the parser knows lines. Version 2 is the one in kubectl
// and Pipelines-as-Code, to which `yes` is true and the later of two keys wins.
func (s *Set) read(ctx context.Context, name string, text []byte, scale *scale) error {
	nodes, values := yaml.NewDecoder(bytes.NewReader(text)), yamlv2.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := nodes.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, syntaxError(err, text))
		}
		t := tree{file: name, node: document.Content[0]}
		if err := scale.weigh(t.node, 0); err != nil {
			return fmt.Errorf("%s: %w", t.source(), err)
		}
		repeated, err := t.repeatedKeys(t.node)
		if err != nil {
			return err
		}
		if err := values.Decode(&t.value); err != nil {
			return fmt.Errorf("%s: %w", t.source(), syntaxError(err, nil))
		}
		s.Ignored = append(s.Ignored, repeated...)
		t.value = withStringKeys(t.value)
		if err := s.add(ctx, t); err != nil {
			return err
		}
	}
}

func (s *Set) add(ctx context.Context, t tree) error {
	if t.value == nil {
		return nil
	}
	fields, ok := t.value.(map[string]any)
	if !ok {
		return fmt.Errorf("%s: this is not a Kubernetes object: a document must have apiVersion, kind and metadata at its top", t.source())
	}
	apiVersion, _ := fields["apiVersion"].(string)
	kind, _ := fields["kind"].(string)
	if items, ok := fields["items"].([]any); ok && strings.HasSuffix(kind, "List") {
		for i, item := range items {
			if err := s.add(ctx, tree{file: t.file, node: t.nodeAt([]any{"items", i}), value: item}); err != nil {
				return err
			}
		}
		return nil
	}

	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	typed, upgraded := newObject(gvk)
	if typed == nil {
		s.passOver(t, gvk)
		return nil
	}
	// A cluster does not take a status from a file, and no plan depends on a Secret's values.
	delete(fields, "status")
	if kind == "Secret" {
		delete(fields, "data")
		delete(fields, "stringData")
	}
	unknown, err := t.decode(typed)
	if err != nil {
		return err
	}
	if kind == "Secret" && len(unknown) > 0 {
		// A value that has slipped out of its place looks like a field's name.
		unknown = []string{t.source() + ": the Secret has an unknown field, which has no effect. Check its spelling and indentation."}
	}
	s.Ignored = append(s.Ignored, unknown...)
	if upgraded != nil {
		if err := typed.(apis.Convertible).ConvertTo(ctx, upgraded.(apis.Convertible)); err != nil {
			return fmt.Errorf("%s: Tekton cannot convert this %s to v1: %w", t.source(), kind, err)
		}
		typed = upgraded
	}
	s.Documents = append(s.Documents, Document{Source: t.source(), Object: typed})
	return nil
}

// passOver is silent about other kinds and other projects' objects, which often share a file with ours.
func (s *Set) passOver(t tree, gvk schema.GroupVersionKind) {
	known := kubescheme.Scheme.Recognizes(gvk) || tektonscheme.Scheme.Recognizes(gvk)
	ours := gvk.Group == "" || gvk.Group == pipeline.GroupName || gvk.Group == pipelinesascode.GroupName || gvk.Kind == "PipelineRun" || gvk.Kind == "Repository"
	switch {
	case gvk.Kind == "" || gvk.Version == "":
		s.Ignored = append(s.Ignored, t.source()+": the document has no apiVersion or no kind, and was passed over. Give it both.")
	case ours && !known:
		s.Ignored = append(s.Ignored, fmt.Sprintf("%s: %s has no kind %s, so the document was passed over. Correct its apiVersion or kind.",
			t.source(), message.Quote(gvk.GroupVersion().String()), message.Quote(gvk.Kind)))
	}
}

// newObject gives what to decode a kind into and, for an old version, what to convert that to.
func newObject(gvk schema.GroupVersionKind) (typed, upgraded metav1.Object) {
	switch gvk {
	case pipelinev1.SchemeGroupVersion.WithKind("PipelineRun"):
		return &pipelinev1.PipelineRun{}, nil
	case pipelinev1.SchemeGroupVersion.WithKind("Pipeline"):
		return &pipelinev1.Pipeline{}, nil
	case pipelinev1.SchemeGroupVersion.WithKind("Task"):
		return &pipelinev1.Task{}, nil
	case pipelinev1beta1.SchemeGroupVersion.WithKind("PipelineRun"):
		return &pipelinev1beta1.PipelineRun{}, &pipelinev1.PipelineRun{} //nolint:staticcheck // People still write it.
	case pipelinev1beta1.SchemeGroupVersion.WithKind("Pipeline"):
		return &pipelinev1beta1.Pipeline{}, &pipelinev1.Pipeline{} //nolint:staticcheck // People still write it.
	case pipelinev1beta1.SchemeGroupVersion.WithKind("Task"):
		return &pipelinev1beta1.Task{}, &pipelinev1.Task{} //nolint:staticcheck // People still write it.
	case pacv1alpha1.SchemeGroupVersion.WithKind("Repository"):
		return &pacv1alpha1.Repository{}, nil
	case corev1.SchemeGroupVersion.WithKind("Namespace"):
		return &corev1.Namespace{}, nil
	case corev1.SchemeGroupVersion.WithKind("ServiceAccount"):
		return &corev1.ServiceAccount{}, nil
	case corev1.SchemeGroupVersion.WithKind("ConfigMap"):
		return &corev1.ConfigMap{}, nil
	case corev1.SchemeGroupVersion.WithKind("Secret"):
		return &corev1.Secret{}, nil
	}
	return nil, nil
}

// All gives the objects of one type, in the order of the files.
func All[T metav1.Object](s *Set) []T {
	var all []T
	for _, document := range s.Documents {
		if typed, ok := document.Object.(T); ok {
			all = append(all, typed)
		}
	}
	return all
}
