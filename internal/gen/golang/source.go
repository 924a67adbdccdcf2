package golang

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/packages"
)

// LoadMode is what Compile needs of a package.
const LoadMode = packages.NeedName | packages.NeedImports | packages.NeedTypes | packages.NeedSyntax | packages.NeedTypesInfo

// sources loads each package that a kernel reaches into, when it first does.
//
// A package's own types are other objects than those that its importers see. That does no
// harm: the compiler goes by a type's structure, and finds declarations by their names.
type sources struct {
	config   packages.Config
	root     *packages.Package
	packages map[string]*packages.Package
}

func (c *compiler) packageOf(object types.Object) *packages.Package {
	path := object.Pkg().Path()
	if p := c.sources.packages[path]; p != nil {
		return p
	}
	loaded, err := packages.Load(&c.sources.config, path)
	if err != nil {
		c.refuse("loading %s: %v", path, err)
	} else if len(loaded) != 1 || len(loaded[0].Syntax) == 0 {
		c.refuse("the source of %s was not found", path)
	}
	c.sources.packages[path] = loaded[0]
	return loaded[0]
}

// declared is a function's source.
type declared struct {
	*ast.FuncDecl
	in *packages.Package
}

// nameOf returns the same text for a function or a method wherever it is seen from, whatever its type arguments.
func nameOf(f *types.Func) string {
	if receiver := f.Signature().Recv(); receiver != nil {
		if named, ok := types.Unalias(pointee(receiver.Type())).(*types.Named); ok {
			return named.Obj().Name() + "." + f.Name()
		}
	}
	return f.Name()
}

func (c *compiler) declarationOf(callee *types.Func) declared {
	p := c.packageOf(callee)
	for _, file := range p.Syntax {
		for _, d := range file.Decls {
			f, isFunction := d.(*ast.FuncDecl)
			if !isFunction || f.Body == nil {
				continue
			}
			if object, ok := p.TypesInfo.Defs[f.Name].(*types.Func); ok && nameOf(object) == nameOf(callee) {
				return declared{f, p}
			}
		}
	}
	c.cannot("call %s, which has no body in Go", callee.FullName())
	return declared{}
}
