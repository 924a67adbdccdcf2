package precision

import (
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/tensor"
)

// value is what the pass knows of one tensor.
type value struct {
	*loop.Tensor
	exprs []*loop.Expr // of its definition
	reads []*value

	isConstant bool // it is known at initialisation
	isInStep   bool // it is computed in each step of a recurrence, where rounding errors would add up
	isSpectrum bool // it comes from an exact product, with no other product in between
	isOutput   bool // the caller gets its elements
	// isStatistic says that it is a sum of activations, such as a variance, or follows from such sums and parameters alone.
	isStatistic bool

	// These come from its readers.
	need       need
	isLayer    bool
	isOperand  bool // of a layer
	feedsLayer bool // directly or not

	span     span
	narrowed *loop.Tensor // its 16-bit copy, if it has one
}

// visit adds x to the pass, after all that it reads.
func (p *pass) visit(x *loop.Tensor) *value {
	if v := p.byTensor[x]; v != nil {
		return v
	}
	v := &value{Tensor: x, exprs: exprsOf(x)}
	p.byTensor[x] = v
	if input, isInput := x.Def.(*loop.Input); isInput && input.Parameter && input.Replaced {
		p.trains = true
	}
	for _, whole := range takenWhole(x) {
		read := p.visit(whole)
		read.need = max(read.need, exactElements)
		v.reads = append(v.reads, read)
	}
	if part, isPart := x.Def.(*loop.Part); isPart {
		v.reads = append(v.reads, p.visit(part.Of))
	}
	walker := loop.Walker{Visit: func(e *loop.Expr) {
		if e.Kind == loop.Element && e.Tensor != x { // An update reads itself.
			v.reads = append(v.reads, p.visit(e.Tensor))
		}
	}}
	for _, e := range v.exprs {
		walker.Expr(e)
	}
	v.inherit()
	p.values = append(p.values, v)
	return v
}

// inherit sets what follows from the values that v reads.
func (v *value) inherit() {
	v.isConstant = true
	for _, read := range v.reads {
		v.isConstant = v.isConstant && read.isConstant
		v.isInStep = v.isInStep || read.isInStep
		v.isSpectrum = v.isSpectrum || read.isSpectrum
	}
	switch def := v.Def.(type) {
	case *loop.Input:
		v.isConstant = def.Fixed
	case *loop.Product:
		v.isSpectrum = def.Exact
	case *loop.State:
		v.isConstant = false
		v.isInStep = true
	case *loop.Repeated:
		v.isInStep = false
	}
}

// operandsOf returns the operands of a product, an attention or its backward pass, and nil for any other tensor.
func operandsOf(x *loop.Tensor) []**loop.Expr {
	switch def := x.Def.(type) {
	case *loop.Product:
		return []**loop.Expr{&def.A, &def.B}
	case *loop.Attention:
		return []**loop.Expr{&def.Q, &def.K, &def.V}
	case *loop.Backward:
		a := def.Attention
		return []**loop.Expr{&a.Q, &a.K, &a.V, &a.Gradient.Arriving}
	}
	return nil
}

// exprsOf returns the expressions of x's definition. Some may be nil.
func exprsOf(x *loop.Tensor) []*loop.Expr {
	number := func(index sym.Expr) *loop.Expr { return loop.Number(tensor.Int64, index) }
	ofAttention := func(a *loop.Attention) []*loop.Expr { return append(a.Exprs(), number(a.FirstKey), number(a.Keys)) }
	switch def := x.Def.(type) {
	case *loop.Mapping:
		return []*loop.Expr{def.Body}
	case *loop.Linewise:
		return []*loop.Expr{def.Body}
	case *loop.Product:
		return []*loop.Expr{def.A, def.B}
	case *loop.Attention:
		return ofAttention(def)
	case *loop.Backward:
		return ofAttention(def.Attention)
	case *loop.Update:
		exprs := []*loop.Expr{def.While}
		for _, w := range def.Writes {
			exprs = append(exprs, w.Value, w.When)
			for _, index := range w.Index {
				exprs = append(exprs, number(index))
			}
		}
		return exprs
	}
	return nil
}

// takenWhole returns the tensors whose memory x's definition takes as it is, so that their types are fixed.
func takenWhole(x *loop.Tensor) []*loop.Tensor {
	switch def := x.Def.(type) {
	case *loop.Update:
		return []*loop.Tensor{def.Start}
	case *loop.Repeated:
		return slices.Concat(def.Of.Start, def.Of.Next, def.Of.Each)
	case *loop.Written:
		return def.By.Operands
	}
	return nil
}
