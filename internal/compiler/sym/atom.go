package sym

import (
	"cmp"
	"math/bits"
	"slices"
	"sync/atomic"
)

// MaxSize bounds every size, so that sums of sizes cannot overflow.
const MaxSize = 1 << 48

// Var is an unknown: a size that the host knows when a run starts, or an index
// that varies inside a kernel.
type Var struct {
	Name string
	// Size is an index's extent: the index lies in [0, Size).
	Size Expr
	// Data is what an index made by Defined is computed from.
	Data any
	uses []*Var
	id   uint64
	self *Atom
}

var lastID atomic.Uint64

func newVar(v *Var, isIndex bool, lo, hi int) *Var {
	v.id = lastID.Add(1)
	v.self = &Atom{Var: v, key: Key{}.With(v.id), lo: lo, hi: hi, indexed: isIndex}
	return v
}

// NewSize returns a size in [0, MaxSize].
func NewSize(name string) *Var { return NewBounded(name, 0, MaxSize) }

// NewBounded returns a number in [lo, hi] that the host knows, as it knows sizes.
func NewBounded(name string, lo, hi int) *Var { return newVar(&Var{Name: name}, false, lo, hi) }

// NewIndex returns an index in [0, size). If size depends on other indices, its upper bound is used.
func NewIndex(name string, size Expr) *Var {
	size = size.Upper()
	_, hi := size.Range()
	return newVar(&Var{Name: name, Size: size}, true, 0, max(hi-1, 0))
}

// Defined returns an index in [0, size) that is computed from data, which
// depends on the indices uses. Two with the same key are the same unknown.
func Defined(data any, key Key, uses []*Var, size Expr) *Var {
	v := NewIndex("index", size)
	v.Data = data
	v.uses = uses
	v.self.key = key.WithKey(v.Size.Key())
	return v
}

// Expr returns the unknown as an expression. An index of extent 1 is 0.
func (v *Var) Expr() Expr {
	if v.self.lo == v.self.hi && v.Data == nil {
		return Const(v.self.lo)
	}
	return v.self.Expr()
}

// IsIndex reports whether v varies inside a kernel.
func (v *Var) IsIndex() bool { return v.self.indexed }

// NewIndices returns an index for each size.
func NewIndices(name string, sizes []Expr) []*Var {
	vars := make([]*Var, len(sizes))
	for i, size := range sizes {
		vars[i] = NewIndex(name, size)
	}
	return vars
}

// Exprs returns each unknown as an expression.
func Exprs(vars []*Var) []Expr { return each(vars, (*Var).Expr) }

// Sizes returns the extent of each index.
func Sizes(vars []*Var) []Expr { return each(vars, func(v *Var) Expr { return v.Size }) }

// Varying returns the indices whose extent is not 1.
func Varying(vars []*Var) []*Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *Var) bool { return v.Size.Is(1) })
}

// Count returns how many points the indices span.
func Count(vars []*Var) Expr { return Product(Sizes(vars)) }

func each(vars []*Var, f func(*Var) Expr) []Expr {
	es := make([]Expr, len(vars))
	for i, v := range vars {
		es[i] = f(v)
	}
	return es
}

// Kind says what an atom is.
type Kind uint8

// The kinds of atom. Division rounds down, and its divisor is positive.
const (
	Unknown Kind = iota
	Quotient
	Remainder
	Minimum
	Maximum
)

// Atom is a factor that sums and products cannot express: Var, or Kind applied to A and B.
type Atom struct {
	Kind Kind
	Var  *Var
	A, B Expr

	key          Key
	lo, hi       int
	indexed      bool
	lower, upper Expr // in sizes alone; only for an indexed atom that is not an unknown
	quotient     Expr // A/B, for a Remainder
}

func newAtom(kind Kind, a, b Expr) *Atom {
	atom := &Atom{Kind: kind, A: a, B: b, indexed: a.HasIndex() || b.HasIndex()}
	atom.key = Key{}.With(uint64(kind)).WithKey(a.Key()).WithKey(b.Key())
	atom.bound()
	return atom
}

// Expr returns the atom alone.
func (a *Atom) Expr() Expr { return Expr{terms: []Term{{1, []*Atom{a}}}} }

// Key identifies the atom.
func (a *Atom) Key() Key { return a.key }

// HasIndex reports whether the atom varies inside a kernel.
func (a *Atom) HasIndex() bool { return a.indexed }

// compareAtoms orders by structure and age, so that equal graphs give equal code.
func compareAtoms(a, b *Atom) int {
	switch {
	case a.key == b.key:
		return 0
	case a.Kind != b.Kind:
		return cmp.Compare(a.Kind, b.Kind)
	case a.Kind != Unknown:
		return cmp.Or(compare(a.A, b.A), compare(a.B, b.B))
	case a.Var.Data == nil && b.Var.Data == nil:
		return cmp.Compare(a.Var.id, b.Var.id)
	case a.Var.Data == nil:
		return -1
	case b.Var.Data == nil:
		return 1
	}
	return slices.Compare(a.key[:], b.key[:])
}

// Key is a 128-bit hash of structure, wide enough to stand for identity.
type Key [2]uint64

// With returns the key of k followed by x. Each half is mixed by a folded 128-bit
// multiplication, as in wyhash; the constants are odd numbers with well-spread bits.
func (k Key) With(x uint64) Key {
	hi, lo := bits.Mul64(k[0]^x^0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93)
	a := (hi ^ lo) + bits.RotateLeft64(k[1], 23)
	hi, lo = bits.Mul64(k[1]+bits.RotateLeft64(x, 32)+0xA0761D6478BD642F, 0xE7037ED1A0B428DB)
	return Key{a, (hi ^ lo) + bits.RotateLeft64(k[0], 41)}
}

// WithKey returns the key of k followed by other.
func (k Key) WithKey(other Key) Key { return k.With(other[0]).With(other[1]) }

// WithText returns the key of k followed by s.
func (k Key) WithText(s string) Key {
	for _, c := range []byte(s) {
		k = k.With(uint64(c))
	}
	return k.With(uint64(len(s)))
}

// UniqueKey returns a key that no other call returns.
func UniqueKey() Key { return Key{}.With(lastID.Add(1)) }

// Key identifies the expression.
func (e Expr) Key() Key {
	k := Key{1}.With(uint64(e.constant))
	for _, t := range e.terms {
		k = k.With(uint64(t.Coefficient)).With(uint64(len(t.Factors)))
		for _, a := range t.Factors {
			k = k.WithKey(a.key)
		}
	}
	return k
}
