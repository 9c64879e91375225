package compat_test

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tekton-syncer/tekton-syncer/test/fixture"
	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

const module = "github.com/tekton-syncer/tekton-syncer/"

// testdata/api.txt has a paragraph for each package: its directory, then a line for each name.
func TestExportedNamesRemain(t *testing.T) {
	t.Parallel()
	list, err := os.ReadFile("testdata/api.txt")
	fixture.Must(t, err)
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(list)), "\n\n") {
		lines := strings.Split(paragraph, "\n")
		present := describePackage(load(t, module+lines[0]))
		for _, line := range lines[1:] {
			if !slices.Contains(present, line) {
				t.Errorf("%s no longer has: %s", lines[0], line)
			}
		}
	}
}

// load reads a package's types from the compiler's own record of them.
func load(t *testing.T, path string) *types.Package {
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path)
	list.Env, list.Stderr = append(os.Environ(), tool.GoEnv...), os.Stderr
	file, err := list.Output()
	fixture.Must(t, err)
	open := func(string) (io.ReadCloser, error) { return os.Open(strings.TrimSpace(string(file))) }
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
	fixture.Must(t, err)
	return pkg
}

// describePackage gives each field and method a line of its own, so that adding one changes no other line.
func describePackage(pkg *types.Package) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	spell := func(t types.Type) string {
		return strings.ReplaceAll(types.TypeString(withoutParamNames(t), types.RelativeTo(pkg)), module, "")
	}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("const %s %s = %s", name, spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			add("var %s %s", name, spell(object.Type()))
		case *types.Func:
			add("func %s %s", name, spell(object.Type()))
		case *types.TypeName:
			receiver := types.Type(types.NewPointer(object.Type()))
			switch underlying := object.Type().Underlying().(type) {
			case *types.Struct:
				add("type %s struct", name)
				for i := range underlying.NumFields() {
					if f := underlying.Field(i); f.Exported() {
						add("field %s.%s %s", name, f.Name(), strings.TrimSpace(spell(f.Type())+" "+underlying.Tag(i)))
					}
				}
			case *types.Interface:
				add("type %s interface", name)
				receiver = object.Type()
			default:
				add("type %s %s", name, spell(underlying))
			}
			for method := range types.NewMethodSet(receiver).Methods() {
				// What an embedded type of another package brings is covered by that field's line.
				if m := method.Obj(); m.Exported() && m.Pkg() == pkg {
					add("method %s.%s %s", name, m.Name(), spell(m.Type()))
				}
			}
		}
	}
	return lines
}

// withoutParamNames drops what a caller cannot depend on.
func withoutParamNames(t types.Type) types.Type {
	signature, isFunc := t.(*types.Signature)
	if !isFunc {
		return t
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
}
