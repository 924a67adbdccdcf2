package graph

import (
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/userkernel"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// Dispatch adds a run of a user's kernel, which works on the tensors where the
// operators around it leave them. It returns, by the keys of args, the resources
// that the kernel writes, as it leaves them. A value of args is one of:
//
//   - an [Expr] of fixed sizes, packed. It keeps its own value even if the kernel writes it;
//   - a tensor.Desc, for a resource that starts as zeros;
//   - data on the host, as in [weft.Args], which becomes a constant;
//   - a [weft.Sampler].
//
// For a texture those have the sizes [height, width, channels]. A [weft.Texture] with one of them as its
// Data gives another format or mip levels; with no Data it starts as zeros.
func (g *Graph) Dispatch(k *weft.Kernel, groups [3]int, args weft.Args) map[string]Expr {
	results := map[string]Expr{}
	for key := range args {
		results[key] = Expr{graph: g} // so that an error is passed on
	}
	if k == nil || k.Device() != g.device || userkernel.Of(k).IsNative() {
		g.failf("Dispatch: the kernel must come from the graph's device, and not be Native")
		return results
	}
	compiled := userkernel.Of(k).Compiled
	keys, err := userkernel.Match(compiled.Bindings, args)
	if err != nil {
		g.failf("%v: %v", k, err)
		return results
	}
	operands, sizes := make([]Expr, len(keys)), make([]int, len(keys))
	var views userkernel.Views
	for i, b := range compiled.Bindings {
		if !b.Used() {
			continue
		}
		value, err := views.Take(b, withZeros(args[keys[i]]))
		if err != nil {
			g.failf("%v: %v: %v", k, b, err)
			return results
		} else if weft.BindingKind(b.Kind) == weft.SamplerState {
			continue
		}
		all, _ := userkernel.Resolve(compiled.Bindings, keys[i]) // Match has found the key.
		operands[i] = g.resource(all, value)
		sizes[i] = packedBytes(operands[i].Desc())
		if first := slices.Index(keys, keys[i]); first < i && (b.Written || compiled.Bindings[first].Written) {
			g.failf("%v: %v and %v are views of one buffer, which in a graph cannot be written", k, compiled.Bindings[first], b)
		}
	}
	compiled, err = compiled.For(views)
	if err != nil {
		g.failf("%v: %v", k, err)
		return results
	}
	parameters, err := compiled.Parameters(groups, sizes)
	if err == nil {
		parameters, err = views.Describe(compiled, parameters, sizes)
	}
	if err != nil {
		g.failf("%v: %v", k, err)
		return results
	}
	operator := lower.Dispatch{Kernel: compiled.IR}
	operator.Groups, operator.ItemCost = compiled.Launch(groups)
	var written []string
	for slot, key := range userkernel.Buffers(compiled, "", "", keys) {
		if !compiled.IR.Buffers[slot].ReadOnly {
			written = append(written, key)
		}
	}
	outputs := g.add(make([]node.Type, len(written)), operator, userkernel.Buffers(compiled, g.Constant(tensor.Vector(parameters...)), Expr{}, operands)...)
	if g.err == nil {
		clear(results)
	}
	for i, key := range written {
		results[key] = outputs[i]
	}
	return results
}

// withZeros gives a texture that has no Data a tensor to start as.
func withZeros(value any) any {
	t := weft.Texture(userkernel.AsTexture(value))
	switch {
	case t.Data != nil || t.Bytes() == 0:
		return value
	case t.Levels > 1:
		t.Data = tensor.Describe(tensor.Uint8, t.Bytes())
	default:
		t.Data = t.Desc()
	}
	return t
}

func (g *Graph) resource(b userkernel.Binding, value any) Expr {
	switch value := value.(type) {
	case Expr:
		if value.graph == nil || !value.Desc().IsFixed() {
			return g.failf("%v is %v; it must be an expression of fixed sizes", b, value)
		}
		given := value.Desc().Type
		if wanted, err := b.Takes(given); err != nil {
			return g.failf("%v: %v", b, err)
		} else if wanted != given {
			return g.failf("%v holds %v numbers, so it cannot be %v", b, wanted, given)
		}
		return value
	case tensor.Desc:
		return g.resource(b, g.Fill(value, op.Scalar{}))
	case *tensor.Tensor:
		if value == nil || devicetensor.StorageOf(value) != nil || takesAsItIs(b, value.DType()) {
			return g.resource(b, g.Constant(value))
		}
	}
	data, _, err := b.Data(value)
	if err != nil {
		return g.failf("%v: %v", b, err)
	}
	return g.Constant(tensor.Vector(data...))
}

func takesAsItIs(b userkernel.Binding, t tensor.DType) bool {
	wanted, err := b.Takes(t)
	return err == nil && wanted == t
}

func packedBytes(d tensor.Desc) int {
	count := 1
	for _, size := range d.Sizes {
		count *= size
	}
	return d.Type.Bytes(count)
}
