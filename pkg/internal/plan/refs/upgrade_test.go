package refs

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
)

var (
	// suspect matches the path of a string that may name an object.
	suspect = regexp.MustCompile(`(?i)secret|configmap|account|credential|token|password|auth|LocalObjectReference`)
	// harmless matches those that were looked at and do not.
	harmless = regexp.MustCompile(`(KeyRef\.Key|\.Items\.(Key|Path)|\.ServiceAccountToken\.(Audience|Path)|` +
		`\.PodCertificate\.CredentialBundlePath|\.SecretFile|\.GMSACredentialSpec(Name)?)$`)
)

// TestEveryFieldThatNamesAnObjectIsRead fails when an upgrade of Tekton or Kubernetes brings a
// field that looks as if it names an object. Read it in uses.go, or add it to harmless.
func TestEveryFieldThatNamesAnObjectIsRead(t *testing.T) {
	const planted = "planted"
	checked := 0
	for _, fields := range stringFields(reflect.TypeFor[pipelinev1.PipelineRunSpec](), nil, nil) {
		path := strings.Join(fields, ".")
		if !suspect.MatchString(path) || harmless.MatchString(path) {
			continue
		}
		run := &pipelinev1.PipelineRun{}
		plant(reflect.ValueOf(&run.Spec), fields, planted)
		if !slices.ContainsFunc(Find(run).Refs, func(ref Ref) bool { return ref.Name == planted }) {
			t.Errorf("%s is not read", path)
		}
		checked++
	}
	if checked < 100 {
		t.Errorf("only %d fields were checked", checked)
	}
}

// stringFields lists the paths to all strings under a type. It enters a nested pipeline once.
func stringFields(of reflect.Type, path []string, within []reflect.Type) [][]string {
	switch of.Kind() {
	case reflect.String:
		return [][]string{slices.Clone(path)}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return stringFields(of.Elem(), path, within)
	case reflect.Struct:
		if first := slices.Index(within, of); first >= 0 && slices.Contains(within[first+1:], of) {
			return nil
		}
		var all [][]string
		for field := range of.Fields() {
			if field.IsExported() {
				all = append(all, stringFields(field.Type, append(path, field.Name), append(within, of))...)
			}
		}
		return all
	default:
		return nil
	}
}

func plant(value reflect.Value, path []string, text string) {
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		plant(value.Elem(), path, text)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		plant(value.Index(0), path, text)
	case reflect.Struct:
		plant(value.FieldByName(path[0]), path[1:], text)
	case reflect.String:
		value.SetString(text)
	default:
	}
}

// TestEveryResolverParamThatNamesAnObjectIsRead does the same for resolvers, whose params
// are not fields. It reads their constants from Tekton's source.
func TestEveryResolverParamThatNamesAnObjectIsRead(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/tektoncd/pipeline").Output()
	if err != nil {
		t.Fatal(err)
	}
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "pkg/resolution/resolver/*/params.go"))
	if err != nil {
		t.Fatal(err)
	}
	constant := regexp.MustCompile(`(?m)^(?:const |\t)(\w+)(?: string)? = "([\w-]+)"$`)
	var got, want []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range constant.FindAllSubmatch(source, -1) {
			if param := string(match[2]); suspect.MatchString(param) && !strings.Contains(string(match[1]), "Key") {
				want = append(want, param)
			}
		}
	}
	for _, params := range resolverParams {
		for param := range params {
			got = append(got, param)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("we read the params %q, and Tekton's resolvers have %q", got, want)
	}
}
