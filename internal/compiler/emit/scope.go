package emit

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/ir/maths"
	"github.com/weft/weft/tensor"
)

// Scope says what a nest's indices and placeholders stand for at some place in
// a kernel, and which lanes are active there. Its methods return new scopes.
type Scope struct {
	k      *Kernel
	parent *Scope
	vars   []*sym.Var // bound by this link of the chain, to values
	values []sym.Expr
	given  *loop.Expr // or given by it, as value
	value  *ir.Value

	// Predication: a lane is active where all three masks hold. Nil is no mask.
	all   *ir.Value // a scalar
	tail  *ir.Value // a vector with at least one lane on
	lanes *ir.Value // a vector, perhaps with no lane on

	known map[sym.Key]remembered // for common subexpression elimination
}

// remembered is a computed expression. It serves while its block is open and nothing has been stored since.

type remembered struct {
	value  *ir.Value
	block  *ir.Block
	stores int
}

// Scope returns the scope in which nothing is bound.
func (k *Kernel) Scope() *Scope { return &Scope{k: k} }

func (s *Scope) child() *Scope {
	return &Scope{k: s.k, parent: s, all: s.all, tail: s.tail, lanes: s.lanes}
}

// With binds an index to an expression of sizes, lanes, wrapped values and indices already bound.
func (s *Scope) With(v *sym.Var, value sym.Expr) *Scope {
	return s.WithAll([]*sym.Var{v}, []sym.Expr{value})
}

// WithAll binds each of vars.
func (s *Scope) WithAll(vars []*sym.Var, values []sym.Expr) *Scope {
	c := s.child()
	c.vars = vars
	for _, value := range values {
		c.values = append(c.values, s.Resolve(value))
	}
	return c
}

// WithFlat binds vars to the point at a row-major position among them.
func (s *Scope) WithFlat(vars []*sym.Var, position sym.Expr) *Scope {
	return s.WithAll(vars, sym.Unflatten(s.Resolve(position), sym.Sizes(vars)))
}

// Given supplies the value of a placeholder, or of any other expression that
// the schedule has computed already. It holds even where indices are bound anew.
func (s *Scope) Given(e *loop.Expr, value *ir.Value) *Scope {
	c := s.child()
	c.given = e
	c.value = value
	return c
}

// Masked turns off the lanes where mask, a scalar or a vector, is false. Nil changes nothing.
func (s *Scope) Masked(mask *ir.Value) *Scope {
	if mask == nil {
		return s
	}
	c := s.child()
	if mask.Type.Lanes == 1 {
		c.all = s.k.Both(s.all, mask)
	} else {
		c.lanes = s.k.Both(s.lanes, mask)
	}
	return c
}

// Tail is Masked for a vector that leaves some lane on, which makes the loads that all lanes share cheaper.
func (s *Scope) Tail(mask *ir.Value) *Scope {
	if mask == nil || mask.Type.Lanes == 1 {
		return s.Masked(mask)
	}
	c := s.child()
	c.tail = s.k.Both(s.tail, mask)
	return c
}

// Mask returns the mask of an access with the given lanes, or nil if it has none.
func (s *Scope) Mask(lanes int) *ir.Value {
	k := s.k
	switch {
	case lanes > 1:
		return k.Both(s.all, k.Both(s.tail, s.lanes))
	case s.lanes != nil:
		return k.Both(s.all, k.ReduceLanes(ir.Or, k.Both(s.tail, s.lanes)))
	}
	return s.all
}

// Resolve returns an index of the nest in terms of sizes, lanes and wrapped values.
func (s *Scope) Resolve(e sym.Expr) sym.Expr {
	return e.Map(func(v *sym.Var) (sym.Expr, bool) {
		if data, ok := v.Data.(*loop.Expr); ok {
			return s.k.Wrap(s.Value(data), v.Size), true
		}
		for link := s; link != nil; link = link.parent {
			if i := slices.Index(link.vars, v); i >= 0 {
				return link.values[i], true
			}
		}
		return sym.Expr{}, false
	})
}

// Index computes an index of the nest.
func (s *Scope) Index(e sym.Expr) *ir.Value { return s.k.Index(s.Resolve(e)) }

// Value computes e. The result is a scalar if all lanes share it.
func (s *Scope) Value(e *loop.Expr) *ir.Value {
	stale := false
	for link := s; link != nil; link = link.parent {
		if r, ok := link.known[e.Key()]; ok && !stale && r.stores == s.k.stores && s.k.IsOpen(r.block) {
			return r.value
		}
		if link.given != nil && link.given.Key() == e.Key() {
			return link.value
		}
		stale = stale || link.given != nil || e.DependsOn(link.vars...)
	}
	v := s.compute(e)
	if s.known == nil {
		s.known = map[sym.Key]remembered{}
	}
	s.known[e.Key()] = remembered{v, s.k.Current(), s.k.stores}
	return v
}

func (s *Scope) compute(e *loop.Expr) *ir.Value {
	k := s.k
	switch e.Kind {
	case loop.Literal:
		return k.Bits(ir.Scalar(e.Type), e.Bits)
	case loop.IndexValue:
		return k.Convert(s.Index(e.Index[0]), e.Type)
	case loop.NonNegative:
		return k.NonNegative(s.Resolve(e.Index[0]))
	case loop.Element:
		offset := s.Resolve(e.Index[0])
		if repeated := s.loadAndShuffle(e.Tensor, offset); repeated != nil {
			return repeated
		}
		at, index, lanes := k.Address(k.Memory(e.Tensor), e.Tensor.Type, offset)
		return k.Load(at, lanes, index, s.Mask(lanes))
	case loop.Branch:
		return s.branch(e)
	case loop.Fold:
		return s.fold(e)
	case loop.Assertion:
		bad := k.Op(ir.Not, s.Value(e.Args[0]))
		k.raise(k.ReduceLanes(ir.Or, k.Both(s.Mask(bad.Type.Lanes), bad)), e.Fault)
		return s.Value(e.Args[1])
	case loop.Quantised:
		q, _ := e.Quantisation()
		return s.Value(q.Arithmetic())
	case loop.Placeholder:
		panic(fmt.Sprintf("emit: a %v placeholder was not given", e.Type))
	}
	args := make([]*ir.Value, len(e.Args))
	lanes := 1
	for i, arg := range e.Args {
		args[i] = s.Value(arg)
		lanes = max(lanes, args[i].Type.Lanes)
	}
	switch {
	case e.Kind == loop.Function:
		for i := range args {
			args[i] = k.Splat(args[i], lanes)
		}
		return maths.Call(k.Builder, e.Func, args...)
	case e.Op == ir.Convert:
		return k.Convert(args[0], e.Type)
	case e.Op == ir.Bitcast:
		return k.Bitcast(args[0], e.Type)
	}
	return k.Op(e.Op, args...)
}

// branch computes a Branch, by if-conversion (both sides, under masks) unless a real jump pays.
func (s *Scope) branch(e *loop.Expr) *ir.Value {
	k := s.k
	cond := s.Value(e.Args[0])
	then, otherwise := e.Args[1], e.Args[2]
	if bits, ok := cond.Constant(); ok {
		if bits == 1 {
			return s.Value(then)
		}
		return s.Value(otherwise)
	}
	s.hoistCommon(then, otherwise)
	bothSidesWork := then.Kind != loop.Literal && otherwise.Kind != loop.Literal
	if cond.Type.Lanes == 1 && (e.Contains(loop.Fold) || k.Caps.Model == ir.Range && bothSidesWork) {
		lanes := s.Lanes(e)
		side := func(e *loop.Expr) func() []*ir.Value {
			return func() []*ir.Value { return []*ir.Value{k.Splat(s.Value(e), lanes)} }
		}
		return k.IfElse(cond, side(then), side(otherwise))[0]
	}
	taken := s.Masked(cond)
	if then.Kind == loop.Element && otherwise.Kind == loop.Literal && otherwise.Bits == 0 && !s.isGiven(then) {
		if loaded := taken.compute(then); loaded.Type.Lanes >= cond.Type.Lanes {
			return loaded // A masked load is zero already.
		}
	}
	ifTrue := taken.Value(then)
	ifFalse := s.Masked(k.Op(ir.Not, cond)).Value(otherwise)
	return k.Select(cond, ifTrue, ifFalse)
}

// hoistCommon computes what both sides of a branch need. In a chain of branches it would otherwise double at each link.
func (s *Scope) hoistCommon(then, otherwise *loop.Expr) {
	needed := map[sym.Key]bool{}
	eachCertain(then, needed, func(*loop.Expr) {})
	eachCertain(otherwise, map[sym.Key]bool{}, func(part *loop.Expr) {
		if needed[part.Key()] && part.Kind != loop.Placeholder {
			s.Value(part)
		}
	})
}

// ComputeInvariants computes the parts of e that do not move with vars, so that a loop over those finds them done.
func (s *Scope) ComputeInvariants(e *loop.Expr, vars []*sym.Var) {
	eachCertain(e, map[sym.Key]bool{}, func(part *loop.Expr) {
		if !part.DependsOn(vars...) && !part.Contains(loop.Assertion) {
			s.Value(part)
		}
	})
}

// eachCertain visits the parts of e that are computed whenever e is, operands first.
func eachCertain(e *loop.Expr, seen map[sym.Key]bool, visit func(*loop.Expr)) {
	if seen[e.Key()] {
		return
	}
	seen[e.Key()] = true
	args := e.Args
	switch e.Kind {
	case loop.Branch:
		args = args[:1]
	case loop.Fold:
		args = nil
	}
	for _, arg := range args {
		eachCertain(arg, seen, visit)
	}
	for _, index := range e.Index {
		for source := range loop.Sources(index) {
			eachCertain(source, seen, visit)
		}
	}
	visit(e)
}

func (s *Scope) isGiven(e *loop.Expr) bool {
	return s != nil && (s.given != nil && s.given.Key() == e.Key() || s.parent.isGiven(e))
}

// Lanes returns the most lanes that e's value can have here.
func (s *Scope) Lanes(e *loop.Expr) int {
	lanes := 1
	for _, v := range e.Indices() {
		lanes = max(lanes, s.k.lanesOf(s.Resolve(v.Expr())))
	}
	for link := s; link != nil; link = link.parent {
		if link.given != nil && link.value.Type.Lanes > lanes {
			e.Walk(func(part *loop.Expr) {
				if part.Key() == link.given.Key() {
					lanes = link.value.Type.Lanes
				}
			})
		}
	}
	return lanes
}

// Pending is a store whose operands have been computed.
type Pending struct {
	At                 ir.Access
	Index, Value, Mask *ir.Value
}

// Prepare computes what stores need. A schedule that prepares several points
// before it commits any lets their loads overlap.
func (s *Scope) Prepare(stores ...loop.Store) []Pending {
	k := s.k
	pending := make([]Pending, len(stores))
	for i, store := range stores {
		here := s
		if store.When != nil {
			here = s.Masked(s.Value(store.When))
		}
		offset := here.Resolve(store.Offset) // first, as the indices of a scatter are often there before its values
		value := here.Value(store.Value)
		at, index, lanes := k.Address(k.Memory(store.Buffer), store.Buffer.Type, offset)
		if lanes < value.Type.Lanes { // Every lane aims at one element.
			lanes = value.Type.Lanes
			index = k.Splat(index, lanes)
		}
		pending[i] = Pending{at, index, k.Splat(value, lanes), here.Mask(lanes)}
	}
	return pending
}

// Commit does prepared stores.
func (k *Kernel) Commit(pending []Pending) {
	for _, p := range pending {
		k.Store(p.At, p.Index, p.Value, p.Mask)
	}
	k.stores++
}

// Store computes all the values and then stores them.
func (s *Scope) Store(stores ...loop.Store) { s.k.Commit(s.Prepare(stores...)) }

// Identity returns what a reduction with op starts from.
func (k *Kernel) Identity(op ir.Op, t tensor.DType, lanes int) *ir.Value {
	identity := loop.Identity(op, t)
	return k.Bits(ir.Scalar(identity.Type).WithLanes(lanes), identity.Bits)
}
