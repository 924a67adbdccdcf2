// Package gen is `weft gen`: it compiles a package's Go kernels and shader
// files to SPIR-V, and writes Go source that embeds and calls them.
package gen

import (
	"cmp"
	"context"
	"fmt"
	"go/types"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/gen/golang"
	"github.com/weft/weft/shader"
)

// File is one that is generated.
type File struct {
	Path string
	Data []byte
}

func load(ctx context.Context, dir string, mode packages.LoadMode) (*packages.Package, error) {
	loaded, err := packages.Load(&packages.Config{Context: ctx, Dir: dir, Mode: mode | packages.NeedName}, ".")
	if err != nil {
		return nil, fmt.Errorf("loading the Go package in %s: %w", dir, err)
	} else if len(loaded) != 1 || loaded[0].Name == "" {
		return nil, fmt.Errorf("%s holds no Go package of a module", dir)
	}
	for _, e := range loaded[0].Errors {
		if e.Kind == packages.ParseError {
			return nil, e
		}
	}
	return loaded[0], nil
}

// Package returns the files for the Go kernels in a folder.
func Package(ctx context.Context, dir string) ([]File, error) {
	p, err := load(ctx, dir, golang.LoadMode)
	if err != nil {
		return nil, err
	}
	kernels, err := golang.Compile(p, packages.Config{Context: ctx, Dir: dir, Mode: golang.LoadMode})
	if err != nil {
		return nil, err
	} else if len(kernels) == 0 {
		return nil, fmt.Errorf("%s has no function marked //weft:kernel", dir)
	}
	file := source{Package: p.Name}
	qualify := func(other *types.Package) string {
		if other == p.Types {
			return ""
		}
		file.Imports = append(file.Imports, other.Path())
		return other.Name()
	}
	for _, k := range kernels {
		if _, err := weft.Reflect(k.Code, weft.KernelOptions{}); err != nil {
			return nil, fmt.Errorf("%v: %w", p.Fset.Position(p.Types.Scope().Lookup(k.Name).Pos()), err)
		}
		w := wrapper{Name: k.Name, Source: k.Name, code: k.Code}
		for _, v := range k.Parameters {
			w.Parameters = append(w.Parameters, parameterOf(v, qualify))
		}
		file.Wrappers = append(file.Wrappers, w)
	}
	return file.files(dir, "kernels")
}

func parameterOf(v *types.Var, qualify types.Qualifier) parameter {
	switch {
	case golang.IsTexture(v.Type()):
		return parameter{v.Name(), "any", v.Name(), true}
	case golang.IsSampler(v.Type()):
		return parameter{v.Name(), "weft.Sampler", v.Name(), true}
	}
	_, isSlice := v.Type().Underlying().(*types.Slice)
	return parameter{v.Name(), types.TypeString(v.Type(), qualify), v.Name(), isSlice}
}

// Shader returns the files for an HLSL, GLSL or SPIR-V file, for the Go package in its folder.
func Shader(ctx context.Context, path string, options shader.Options) ([]File, error) {
	code, err := shader.Load(ctx, path, options)
	if err != nil {
		return nil, err
	}
	info, err := weft.Reflect(code, weft.KernelOptions{Entry: options.Entry})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p, err := load(ctx, filepath.Dir(path), 0)
	if err != nil {
		return nil, err
	}
	base := filepath.Base(path)
	name := strings.TrimSuffix(base, filepath.Ext(base))
	if options.Entry != "" && options.Entry != "main" {
		name += "_" + options.Entry
	}
	w := wrapper{Name: identifier(name), Source: strconv.Quote(base), Entry: options.Entry, code: code}
	// The parameters follow the bindings' numbers, since compilers declare resources in any order.
	slices.SortStableFunc(info.Bindings, func(a, b weft.Binding) int { return cmp.Or(a.Set-b.Set, a.Number-b.Number) })
	for _, b := range info.Bindings {
		key := cmp.Or(b.Name, b.Register, "push")
		if b.Used && !slices.ContainsFunc(w.Parameters, func(p parameter) bool { return p.Key == key }) { // Views may share a key.
			w.Parameters = append(w.Parameters, parameter{identifier(key), "any", key, true})
		}
	}
	return source{Package: p.Name, Wrappers: []wrapper{w}}.files(filepath.Dir(path), w.Name+".shader")
}
