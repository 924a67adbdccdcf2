package lower

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
)

// pullback differentiates the loops that forward builds. Given the gradients g of its results, which
// may be nil, it returns those of its float inputs, in their widened types.
func (c *Context) pullback(inputs, g []*loop.Tensor, forward func(inputs []*loop.Tensor) []*loop.Tensor) []*loop.Tensor {
	wanted := make([]bool, len(inputs))
	for i, x := range inputs {
		wanted[i] = x != nil && x.Type.IsFloat()
	}
	gradients := c.pullbackOf(inputs, wanted, nil, g, forward)
	for i, x := range inputs {
		if wanted[i] && gradients[i] == nil {
			gradients[i] = zeros(loop.Widened(x.Type), x.Shape)
		}
	}
	return gradients
}

// pullbackOf is pullback for some of the inputs. It gives nil where no gradient arrives.
// results, unless nil, are those that the forward pass has computed.
func (c *Context) pullbackOf(
	inputs []*loop.Tensor, wanted []bool, results, g []*loop.Tensor, forward func([]*loop.Tensor) []*loop.Tensor,
) []*loop.Tensor {
	r := reversal{
		Context:    c,
		varies:     map[*loop.Tensor]bool{},
		gradients:  map[*loop.Tensor]*loop.Tensor{},
		decomposed: map[*loop.Tensor]*loop.Tensor{},
		kept:       map[*loop.Tensor]*loop.Tensor{},
		originals:  map[*loop.Tensor]*loop.Tensor{},
	}
	// A view dissolves into its readers. A copy does not, so its reads can be found.
	inputs = slices.Clone(inputs)
	for i, x := range inputs {
		if x == nil {
			continue
		}
		if _, constant := x.Def.(*loop.Constant); wanted[i] || !constant {
			inputs[i] = loop.Copy(x)
			r.varies[inputs[i]] = wanted[i]
			r.originals[inputs[i]] = x
		}
	}
	for i, y := range forward(inputs) {
		if i >= len(g) || g[i] == nil || !r.visit(y) {
			continue
		}
		r.accumulate(y, g[i])
		if results != nil && slices.ContainsFunc(r.order, isAttention) {
			r.noteKept(y, results[i])
		}
	}
	for _, x := range slices.Backward(r.order) {
		if g := r.gradients[x]; g != nil {
			r.passBack(x, g)
		}
	}
	gradients := make([]*loop.Tensor, len(inputs))
	for i, x := range inputs {
		gradients[i] = r.gradients[x]
	}
	return gradients
}

// reversal carries gradients back through the tensors that one rule made.
type reversal struct {
	*Context
	varies     map[*loop.Tensor]bool // with the wanted inputs
	order      []*loop.Tensor        // those that vary, inputs aside, each after what it reads
	gradients  map[*loop.Tensor]*loop.Tensor
	decomposed map[*loop.Tensor]*loop.Tensor
	kept       map[*loop.Tensor]*loop.Tensor // the same elements, as the forward pass has left them
	originals  map[*loop.Tensor]*loop.Tensor // of the copies of the inputs
}

// fromOriginals returns an operand of a product with the inputs in place of their copies, which would have to be stored.
func (r *reversal) fromOriginals(operand *loop.Expr) *loop.Expr {
	return (&loop.Rewriter{Leaf: func(e *loop.Expr, index []sym.Expr) *loop.Expr {
		if original := r.originals[e.Tensor]; original != nil && e.Tensor.Strides == nil {
			return loop.Strided(original).At(index...)
		}
		return nil
	}}).Expr(operand)
}

// visit reports whether x varies.
func (r *reversal) visit(x *loop.Tensor) bool {
	if varies, seen := r.varies[x]; seen || !x.Type.IsFloat() {
		return varies
	}
	r.varies[x] = false // An update reads itself.
	var sources []*loop.Tensor
	var values []*loop.Expr
	switch def := x.Def.(type) {
	case *loop.Mapping:
		values = append(values, def.Body)
	case *loop.Product:
		values = append(values, def.A, def.B)
	case *loop.Attention:
		sources = r.attentionSources(x, def)
	case *loop.Part:
		r.decomposed[x] = def.Decompose()
		sources = append(sources, r.decomposed[x])
	case *loop.Update:
		sources = append(sources, def.Start)
		for _, write := range def.Writes {
			values = append(values, write.Value)
		}
	case *loop.Linewise:
		values = append(values, def.Body)
	case *loop.Repeated:
		sources = slices.Concat(def.Of.Start, def.Of.Next, def.Of.Each)
	}
	for _, read := range readsOf(values...) {
		sources = append(sources, read.Tensor)
	}
	varies := false
	for _, source := range sources {
		varies = r.visit(source) || varies
	}
	r.varies[x] = varies
	if varies {
		r.order = append(r.order, x)
	}
	return varies
}

func readsOf(values ...*loop.Expr) (reads []*loop.Expr) {
	walker := loop.Walker{Visit: func(e *loop.Expr) {
		if e.Kind == loop.Element {
			reads = append(reads, e)
		}
	}}
	for _, value := range values {
		walker.Expr(value)
	}
	return reads
}

func (r *reversal) accumulate(x, g *loop.Tensor) {
	earlier := r.gradients[x]
	r.gradients[x] = loop.Map(loop.Widened(x.Type), x.Shape, func(i []sym.Expr) *loop.Expr {
		if earlier == nil {
			return g.At(i...).Convert(x.Type)
		}
		return g.At(i...).Convert(x.Type).Add(earlier.At(i...))
	})
}

// passBack hands the gradient of x on to the tensors that it reads.
func (r *reversal) passBack(x, g *loop.Tensor) {
	if decomposed := r.decomposed[x]; decomposed != nil {
		r.accumulate(decomposed, g)
		return
	}
	switch def := x.Def.(type) {
	case *loop.Mapping:
		r.throughReads(def.Body, def.Axes, true, func(f flow, slope *loop.Expr) flow {
			return f.carrying(chain(g.At(sym.Exprs(def.Axes)...), slope))
		})
	case *loop.Product:
		arriving := loop.Strided(converted(g, def.Operand)).At(sym.Exprs(def.Axes)...)
		for _, pair := range [][2]*loop.Expr{{def.A, def.B}, {def.B, def.A}} {
			r.throughReads(pair[0], slices.Concat(def.Axes, def.Depth), false, func(f flow, slope *loop.Expr) flow {
				f.operand = def.Operand
				return f.carrying(arriving, chain(r.fromOriginals(pair[1]), slope))
			})
		}
	case *loop.Attention:
		r.throughAttention(x, def, g)
	case *loop.Update:
		r.throughUpdate(x, def, g)
	default:
		r.Fail("a scan or a recurrence has no gradient")
	}
}

// throughReads gives each varying tensor that value reads its share, which scale makes from the
// slope of value in that read. everywhere says that value is defined at every point of vars.
func (r *reversal) throughReads(value *loop.Expr, vars []*sym.Var, everywhere bool, scale func(f flow, slope *loop.Expr) flow) {
	for _, read := range readsOf(value) {
		if !r.varies[read.Tensor] {
			continue
		}
		d := differentiator{Context: r.Context, read: read, slopes: map[sym.Key]*loop.Expr{}, opened: sym.Bindings{}}
		if everywhere {
			d.root = value
		}
		if slope := d.slope(value); slope != nil {
			f := flow{vars: slices.Concat(vars, d.vars), index: (&loop.Rewriter{Bindings: d.opened}).Indices(read.Index), when: loop.Truth(true)}
			r.accumulate(read.Tensor, scale(f, slope).into(read.Tensor.Shape))
		}
	}
}

// throughUpdate knows scatters that replace or add. Those that read what they wrote are scans.
func (r *reversal) throughUpdate(x *loop.Tensor, u *loop.Update, g *loop.Tensor) {
	vars := slices.Concat(u.Parallel, u.Serial)
	var replacing []loop.Write
	for _, write := range u.Writes {
		value := write.Value
		if value.Kind == loop.Arithmetic && value.Op == ir.Add && value.Args[0].Key() == x.At(write.Index...).Key() {
			value = value.Args[1]
		} else {
			replacing = append(replacing, write)
		}
		r.Check(!slices.ContainsFunc(readsOf(value), func(e *loop.Expr) bool { return e.Tensor == x }), "it has no gradient")
		r.throughReads(value, vars, false, func(f flow, slope *loop.Expr) flow {
			share := chain(g.At(write.Index...), slope)
			if write.When != nil {
				share = loop.If(write.When, share, share.Like(0))
			}
			return f.carrying(share)
		})
	}
	if len(replacing) > 0 {
		g = loop.Updated(g, sym.Sizes(u.Parallel), sym.Sizes(u.Serial), func(_ *loop.Tensor, p, s []sym.Expr) []loop.Write {
			moved := loop.Rewriter{Bindings: sym.Bind(vars, slices.Concat(p, s))}
			for i, write := range replacing {
				replacing[i] = loop.Write{Index: moved.Indices(write.Index), Value: loop.Int(g.Type, 0), When: moved.Expr(write.When)}
			}
			return replacing
		})
	}
	if r.varies[u.Start] {
		r.accumulate(u.Start, g)
	}
}
