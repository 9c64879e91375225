package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	sigsjson "sigs.k8s.io/json"

	"github.com/tekton-syncer/tekton-syncer/pkg/internal/message"
)

// tree is one document as maps, lists and scalars. The node knows their lines.
type tree struct {
	file  string
	node  *yaml.Node
	value any
}

// A path holds the keys (strings) and indexes (ints) that lead to a value.
type path = []any

func (t tree) source() string { return fmt.Sprintf("%s:%d", t.file, t.node.Line) }

// nodeAt goes as far along the path as the document spells it out. It does not enter aliases.
func (t tree) nodeAt(at path) *yaml.Node {
	node := t.node
	for _, step := range at {
		next := -1
		for i, child := range node.Content {
			if node.Kind == yaml.SequenceNode && step == i {
				next = i
			} else if node.Kind == yaml.MappingNode && i%2 == 0 && step == child.Value {
				next = i + 1
			}
		}
		if next < 0 {
			break
		}
		node = node.Content[next]
	}
	return node
}

// repeatedKeys tells of the keys that a mapping has twice. Pipelines-as-Code takes the later in silence.
func (t tree) repeatedKeys(node *yaml.Node) (repeated []string, err error) {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode && child.Value != "<<" {
			switch earlier, seen := lines[child.Value]; {
			case seen && node == t.node && child.Value == "kind":
				return nil, fmt.Errorf("%s:%d: the document already has a kind, at line %d: put --- between two documents", t.file, child.Line, earlier)
			case seen:
				repeated = append(repeated, fmt.Sprintf("%s:%d: the key %s has no effect, since line %d has it again. Remove one.", t.file, earlier, message.Quote(child.Value), child.Line))
			}
			lines[child.Value] = child.Line
		}
		below, _ := t.repeatedKeys(child)
		repeated = append(repeated, below...)
	}
	return repeated, nil
}

// withStringKeys makes YAML's maps, whose keys may be numbers, fit for JSON.
func withStringKeys(value any) any {
	switch v := value.(type) {
	case map[any]any:
		fields := make(map[string]any, len(v))
		for key, field := range v {
			fields[fmt.Sprint(key)] = withStringKeys(field)
		}
		return fields
	case []any:
		for i, item := range v {
			v[i] = withStringKeys(item)
		}
	}
	return value
}

// decode fills typed as the API server would, and tells of the fields that it does not know.
func (t tree) decode(typed any) (unknown []string, err error) {
	// The decoders of times and quantities do not say where they failed, so mend asks about one part at a time.
	try := func(value any) error {
		_, err := unmarshal(value, reflect.New(reflect.TypeOf(typed).Elem()).Interface())
		return err
	}
	value, err := t.mend(nil, t.value, try)
	if err != nil {
		return nil, err
	}
	strict, err := unmarshal(value, typed)
	if err != nil {
		return nil, fmt.Errorf("%s: the document does not fit its kind: check it with `kubectl apply --dry-run=server`", t.source())
	}
	for _, problem := range strict {
		unknown = append(unknown, fmt.Sprintf("%s: %s has no effect. Check its spelling and indentation.", t.source(), message.Shorten(problem.Error(), 300)))
	}
	return unknown, nil
}

func unmarshal(value, into any) (strict []error, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return sigsjson.UnmarshalStrict(data, into, sigsjson.DisallowUnknownFields)
}

// mend drops the placeholders that stand where no text can, such as for a timeout, and
// blames the first other value that does not decode. try decodes a document with only that value.
func (t tree) mend(at path, value any, try func(any) error) (any, error) {
	err := try(value)
	if err == nil {
		return value, nil
	}
	switch v := value.(type) {
	case string:
		if HasPlaceholder(v) {
			return nil, nil
		}
	case map[string]any:
		if try(map[string]any{}) != nil {
			break
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if v[key], err = t.mend(append(at, key), v[key], func(field any) error { return try(map[string]any{key: field}) }); err != nil {
				return nil, err
			}
		}
		return v, nil
	case []any:
		if try([]any{}) != nil {
			break
		}
		for i := range v {
			if v[i], err = t.mend(append(at, i), v[i], func(item any) error { return try([]any{item}) }); err != nil {
				return nil, err
			}
		}
		return v, nil
	}
	return nil, fmt.Errorf("%s:%d: %s %s", t.file, t.nodeAt(at).Line, spell(at), complaint(try, err))
}

func spell(at path) string {
	var spelt strings.Builder
	for _, step := range at {
		if key, ok := step.(string); ok && !strings.ContainsAny(key, "./") {
			spelt.WriteString("." + key)
		} else {
			fmt.Fprintf(&spelt, "[%v]", step)
		}
	}
	return message.Shorten(strings.TrimPrefix(spelt.String(), "."), 300)
}

// complaint finds what a field takes by offering it samples.
func complaint(try func(any) error, err error) string {
	var unsupported *json.UnsupportedValueError
	switch {
	case try("text") == nil, errors.As(err, &unsupported):
		return "must be text, and a cluster would reject it: put it in quotes"
	case try([]any{}) == nil:
		return `must be a list: start each item with "- "`
	case try(map[string]any{}) == nil:
		return "must be a mapping: check the indentation under it"
	case try(true) == nil:
		return "must be true or false, with no quotes"
	case try("1h") == nil:
		return "must be a time such as 1h30m"
	case try("1Gi") == nil:
		return "must be a quantity such as 500m or 1Gi"
	case try(1) == nil:
		return "must be a whole number, with no quotes"
	default:
		return "has a value that the field cannot take: see `kubectl explain`"
	}
}
