package promise

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestPromisedGoAPI(t *testing.T) {
	const proto = "github.com/bulkhead-sandbox/bulkhead/proto"
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path)
		// The programs are built without cgo, so their build has already compiled these packages.
		list.Env = append(list.Environ(), "CGO_ENABLED=0")
		file, err := list.Output()
		if err != nil {
			return nil, fmt.Errorf("go list %s: %w", path, err)
		}
		return os.Open(strings.TrimSpace(string(file)))
	})
	var lines []string
	for _, path := range []string{proto, proto + "/client"} {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(pkg.Name()+"."+name, object)...)
			}
		}
	}
	Keep(t, "go.txt", lines)
}

func describe(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		if name == "proto.ExportVersion" { // it is meant to grow
			return []string{name + " const " + spell(object.Type())}
		}
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return describeType(name, object.Type())
	default:
		return []string{name + " " + spell(object.Type())}
	}
}

func describeType(name string, t types.Type) []string {
	var lines []string
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		lines = append(lines, name+" struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("%s.%s %s", name, field.Name(), spell(field.Type())))
			}
		}
	case *types.Signature: // an option, whose parameters are no business of its users
		lines = append(lines, name+" func")
	default:
		lines = append(lines, name+" "+spell(underlying))
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, fmt.Sprintf("%s.%s %s", name, method.Obj().Name(), spell(method.Type())))
		}
	}
	return lines
}

// spell writes a type without the names of parameters, which are free to change.
func spell(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var parameters []*types.Var
	for parameter := range tuple.Variables() {
		parameters = append(parameters, types.NewParam(token.NoPos, nil, "", parameter.Type()))
	}
	return types.NewTuple(parameters...)
}
