package surface

import (
	"encoding/json"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const module = "github.com/vworkspace-io/vworkspace-apiserver/"

func TestSurfaceOfGo(t *testing.T) {
	// The test cache notices only the files that the test itself looks at.
	if err := filepath.Walk(filepath.Join(root, "pkg"), func(_ string, _ os.FileInfo, err error) error { return err }); err != nil {
		t.Fatal(err)
	}
	listing, _, err := process.Command{Path: "go", Dir: root, Args: []string{"list", "-export", "-json=ImportPath,Export", "./pkg/..."}}.Output(t.Context())
	s := Surface{}
	for decoder := json.NewDecoder(strings.NewReader(must(listing, err)(t))); decoder.More(); {
		var listed struct{ ImportPath, Export string }
		if err := decoder.Decode(&listed); err != nil {
			t.Fatal(err)
		}
		if !strings.HasSuffix(listed.ImportPath, "/internal") {
			compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(listed.Export) })
			s.addPackage(must(compiled.Import(listed.ImportPath))(t))
		}
	}
	s.Check(t, "go")
}

func (s Surface) addPackage(pkg *types.Package) {
	path := strings.TrimPrefix(pkg.Path(), module)
	for _, name := range pkg.Scope().Names() {
		switch object := pkg.Scope().Lookup(name); {
		case !object.Exported():
		case isA[*types.TypeName](object):
			s.addType(path+"."+name, object)
		case isA[*types.Const](object):
			s.Add(path, "const %s %s = %s", name, describe(object), object.(*types.Const).Val().ExactString())
		case isA[*types.Func](object):
			s.Add(path, "func %s%s", name, strings.TrimPrefix(describe(object), "func"))
		default:
			s.Add(path, "var %s %s", name, describe(object))
		}
	}
}

func isA[T any](value any) bool {
	_, is := value.(T)
	return is
}

// addType adds a type with its own fields and methods. What it embeds is named, and not written out.
func (s Surface) addType(heading string, object types.Object) {
	named, defined := object.Type().(*types.Named)
	if !defined {
		s.Add(heading, "= %s", spell(types.Unalias(object.Type()), object.Pkg()))
		return
	}
	switch underlying := named.Underlying().(type) {
	case *types.Struct:
		s.Add(heading, "struct")
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				s.Add(heading, "field %s %s %s", field.Name(), describe(field), underlying.Tag(i))
			}
		}
	case *types.Interface:
		s.Add(heading, "interface")
		for method := range underlying.Methods() {
			s.Add(heading, "method %s%s", method.Name(), strings.TrimPrefix(spell(method.Type(), object.Pkg()), "func"))
		}
	default:
		s.Add(heading, "%s", spell(underlying, object.Pkg()))
	}
	for method := range named.Methods() {
		receiver := "method "
		if isA[*types.Pointer](method.Signature().Recv().Type()) {
			receiver += "*"
		}
		if method.Exported() {
			s.Add(heading, "%s%s%s", receiver, method.Name(), strings.TrimPrefix(describe(method), "func"))
		}
	}
}

func describe(object types.Object) string {
	return spell(object.Type(), object.Pkg())
}

// spell writes a type as seen from a package, without the names of parameters, on which no caller depends.
func spell(t types.Type, from *types.Package) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for variable := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
		}
		return types.NewTuple(variables...)
	}
	if signature, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == from {
			return ""
		}
		return strings.TrimPrefix(strings.TrimPrefix(pkg.Path(), module+"pkg/"), "k8s.io/apimachinery/pkg/")
	})
}
