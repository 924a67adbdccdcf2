package apirecord

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const module = "github.com/weft/weft"

func publicPackages(t *testing.T) []*packages.Package {
	config := &packages.Config{Dir: "../../..", Mode: packages.NeedName}
	all, err := packages.Load(config, "./...")
	var paths []string
	for _, p := range all {
		if p.Name != "main" && !strings.Contains(p.PkgPath, "/internal/") {
			paths = append(paths, p.PkgPath)
		}
	}
	if config.Mode |= packages.NeedTypes | packages.NeedSyntax; err == nil {
		all, err = packages.Load(config, paths...)
	}
	if err != nil || packages.PrintErrors(all) > 0 {
		t.Fatal("the packages do not load: ", err)
	}
	return all
}

func TestGo(t *testing.T) {
	var features []string
	for _, p := range publicPackages(t) {
		for _, name := range p.Types.Scope().Names() {
			if token.IsExported(name) {
				for _, feature := range featuresOf(p.Types.Scope().Lookup(name)) {
					features = append(features, p.Name+"."+name+feature)
				}
			}
		}
		for _, file := range p.Syntax {
			checkDocumented(t, p.Fset, file)
		}
	}
	for _, feature := range features {
		if strings.Contains(feature, "/internal/") {
			t.Errorf("an internal type shows: %s", feature)
		}
	}
	Check(t, "../../../api/go.txt", features)
}

func checkDocumented(t *testing.T, files *token.FileSet, file *ast.File) {
	require := func(name *ast.Ident, comments ...*ast.CommentGroup) {
		if name.IsExported() && !slices.ContainsFunc(comments, func(c *ast.CommentGroup) bool { return c != nil }) {
			t.Errorf("%v: %s has no godoc", files.Position(name.Pos()), name)
		}
	}
	for _, declaration := range file.Decls {
		if f, ok := declaration.(*ast.FuncDecl); ok && (f.Recv == nil || ast.IsExported(strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*"))) {
			require(f.Name, f.Doc)
		} else if group, ok := declaration.(*ast.GenDecl); ok {
			for _, spec := range group.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					require(spec.Name, spec.Doc, group.Doc)
				case *ast.ValueSpec:
					require(spec.Names[0], spec.Doc, spec.Comment, group.Doc)
				}
			}
		}
	}
}

// featuresOf returns what programs may rely on about a name, as text to follow it.
func featuresOf(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", spell(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return typeFeatures(object)
	case *types.Var:
		return []string{" var " + spell(object.Type())}
	}
	return []string{" " + spell(object.Type())}
}

func typeFeatures(object *types.TypeName) (features []string) {
	named := object.Type()
	switch underlying := named.Underlying().(type) {
	case *types.Struct:
		features = append(fieldFeatures(underlying), " struct")
	case *types.Interface:
		// A method may be added only to an interface that users cannot implement.
		if features = []string{" " + spell(underlying)}; isSealed(underlying) {
			features = []string{" sealed interface"}
		}
	default:
		features = []string{" type " + spell(underlying)}
	}
	ofValues := types.NewMethodSet(named)
	if usedByPointer := types.NewMethodSet(types.NewPointer(named)).Len() > ofValues.Len(); types.Comparable(named) && !usedByPointer {
		features = append(features, " is comparable")
	}
	for _, receiver := range []types.Type{named, types.NewPointer(named)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if m := method.Obj(); m.Exported() && receiver == named {
				features = append(features, fmt.Sprintf(".%s method %s", m.Name(), spell(m.Type())))
			} else if m.Exported() && ofValues.Lookup(nil, m.Name()) == nil {
				features = append(features, fmt.Sprintf(".%s pointer method %s", m.Name(), spell(m.Type())))
			}
		}
	}
	for _, name := range object.Pkg().Scope().Names() {
		other := object.Pkg().Scope().Lookup(name)
		sealed, ok := other.Type().Underlying().(*types.Interface)
		if ok && other != object && other.Exported() && isSealed(sealed) && (types.Implements(named, sealed) || types.Implements(types.NewPointer(named), sealed)) {
			features = append(features, " implements "+name)
		}
	}
	return features
}

func isSealed(i *types.Interface) bool {
	return slices.ContainsFunc(slices.Collect(i.Methods()), func(m *types.Func) bool { return !m.Exported() })
}

func fieldFeatures(s *types.Struct) (features []string) {
	for field := range s.Fields() {
		if field.Exported() {
			features = append(features, fmt.Sprintf(".%s field %s", field.Name(), spell(field.Type())))
		}
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			features = append(features, fieldFeatures(inner)...)
		}
	}
	return features
}

// spell returns a type without the names of a function's parameters, which may change.
func spell(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(p *types.Package) string {
			if strings.HasPrefix(p.Path(), module+"/internal/") {
				return p.Path()
			}
			return p.Name()
		})
	}
	var constraints, parameters, results []string
	for p := range f.TypeParams().TypeParams() {
		constraints = append(constraints, spell(p)+" "+spell(p.Constraint()))
	}
	for p := range f.Params().Variables() {
		parameters = append(parameters, spell(p.Type()))
	}
	for r := range f.Results().Variables() {
		results = append(results, spell(r.Type()))
	}
	if last := len(parameters) - 1; f.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	text := "func"
	if constraints != nil {
		text += "[" + strings.Join(constraints, ", ") + "]"
	}
	return strings.TrimSpace(text + "(" + strings.Join(parameters, ", ") + ") " + strings.Join(results, ", "))
}
