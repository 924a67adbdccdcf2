package vectorise

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/interp"
	"github.com/weft/weft/internal/userkernel/simplify"
)

const (
	inputWords   = 64
	privateWords = 4
	groups       = 2
	waveSize     = 8
)

var caps = ir.Capabilities{SubgroupSize: waveSize}

// author writes a random kernel of the kind that the SPIR-V reader makes. Each thread has an output word for each store.
type author struct {
	*ir.Builder
	random                   *rand.Rand
	in, out, private, shared ir.Access
	thread, item             *ir.Value
	variables                values
	stores                   int
}

func (a *author) word(x int) *ir.Value        { return a.Int(ir.U32, int64(x)) }
func (a *author) index(x *ir.Value) *ir.Value { return a.Bitcast(x, ir.I32.Elem) }

func (a *author) operand() *ir.Value {
	if a.random.IntN(4) == 0 {
		return a.word(a.random.IntN(12) - 2)
	}
	return a.variables[a.random.IntN(len(a.variables))]
}

func (a *author) condition() *ir.Value {
	switch a.random.IntN(6) {
	case 0:
		return a.Op(ir.Not, a.condition())
	case 1:
		return a.Op([]ir.Op{ir.And, ir.Or}[a.random.IntN(2)], a.condition(), a.condition())
	case 2:
		return a.OpInt(ir.Eq, a.OpInt(ir.And, a.operand(), 1), 0)
	}
	return a.Op(ir.Lt, a.operand(), a.operand())
}

func (a *author) expression() *ir.Value {
	switch x := a.operand(); a.random.IntN(9) {
	case 0:
		return a.Select(a.condition(), x, a.operand())
	case 1, 2:
		return a.Load(a.in, 1, a.index(x), a.Op(ir.Lt, x, a.OpInt(ir.Min, a.operand(), inputWords)))
	case 3:
		return a.Load(a.private, 1, a.index(a.OpInt(ir.Rem, x, privateWords)), nil)
	case 4:
		return a.Ballot(a.condition(), a.Members())
	default:
		ops := []ir.Op{ir.Add, ir.Add, ir.Sub, ir.Mul, ir.And, ir.Or, ir.Xor, ir.Min, ir.Max, ir.Shl, ir.Shr, ir.Div, ir.Rem}
		return a.Op(ops[a.random.IntN(len(ops))], x, a.operand())
	}
}

func (a *author) store(x, mask *ir.Value) {
	at := a.out
	at.Offset, a.stores = a.stores*groups*a.Kernel.GroupThreads(), a.stores+1
	a.Store(at, a.index(a.item), x, mask)
}

// block returns the variables as some statements leave them. If together, the whole group runs them.
func (a *author) block(variables values, depth int, together bool) values {
	defer func(outer values) { a.variables = outer }(a.variables)
	a.variables = slices.Clone(variables)
	for range a.random.IntN(7) {
		target := &a.variables[a.random.IntN(len(a.variables))]
		switch kind := a.random.IntN(10); {
		case kind == 0:
			a.store(a.operand(), a.condition())
		case kind == 1:
			a.Store(a.private, a.index(a.OpInt(ir.Rem, a.operand(), privateWords)), a.operand(), nil)
		case kind == 2 && together:
			a.Store(a.shared, a.index(a.thread), a.operand(), nil)
			a.Barrier()
			*target = a.Load(a.shared, 1, a.index(a.OpInt(ir.Rem, a.operand(), a.Kernel.GroupThreads())), nil)
			a.Barrier()
		case kind == 3 && depth > 0:
			side := func() values { return a.block(a.variables, depth-1, false) }
			a.variables = slices.Clone(a.IfElse(a.condition(), side, side))
		case kind == 4 && depth > 0:
			a.variables = slices.Clone(a.loop(depth-1, together))
		default:
			*target = a.expression()
		}
	}
	return a.variables
}

func (a *author) loop(depth int, together bool) values {
	turns := a.OpInt(ir.And, a.operand(), 3)
	if together = together && a.random.IntN(2) == 0; together {
		turns = a.OpInt(ir.And, a.Load(a.in, 1, a.Position(ir.GroupID, 0), nil), 3)
	}
	last, testedFirst := len(a.variables), a.random.IntN(3) > 0
	return a.While(append(slices.Clone(a.variables), a.word(0)), func(carried values) (*ir.Value, values) {
		counter, again := carried[last], a.Op(ir.Lt, carried[last], turns)
		turn := func() values {
			next := a.block(carried, depth, together)[:last]
			if a.random.IntN(2) == 0 { // a bounds check that may be lifted out of the loop
				next[0] = a.Add(next[0], a.Load(a.in, 1, a.index(counter), a.Op(ir.Lt, counter, a.operand())))
			}
			return append(next, a.OpInt(ir.Add, counter, 1))
		}
		if testedFirst {
			return again, a.IfElse(again, turn, func() values { return carried })
		}
		return again, turn()
	})[:last]
}

func randomKernel(random *rand.Rand) (k *ir.Kernel, outputWords int) {
	b := ir.NewBuilder("random", ir.Threads, caps)
	b.OnlyOutOfLoops = true
	b.Kernel.GroupSize = [][3]int{{16, 1, 1}, {11, 1, 1}, {8, 2, 1}, {3, 2, 3}}[random.IntN(4)]
	threads := b.Kernel.GroupThreads()
	words := func(m *ir.Memory) ir.Access { return ir.Access{Memory: m, Elem: ir.U32.Elem} }
	a := &author{
		Builder: b, random: random, in: words(b.Buffer(true)), out: words(b.Buffer(false)), thread: b.ThreadIndex(),
		private: words(b.Local(ir.Private, 4*privateWords)), shared: words(b.Local(ir.Shared, 4*threads)),
	}
	b.Buffer(true) // the counts of groups
	group := b.Bitcast(b.Position(ir.GroupID, 0), ir.U32.Elem)
	a.item = b.Add(b.OpInt(ir.Mul, group, threads), a.thread)
	for i := range privateWords {
		b.Store(a.private, b.Int(ir.I32, int64(i)), a.thread, nil)
	}
	variables := values{a.thread, a.item, group, a.word(3), b.Load(a.in, 1, b.Int(ir.I32, 5), nil)}
	for range 3 {
		variables = a.block(variables, 3, true)
	}
	for _, x := range variables[:random.IntN(len(variables))+1] {
		a.store(x, nil)
	}
	return b.Finish(), a.stores * groups * threads
}

func interpret(t *testing.T, k *ir.Kernel, input []byte, outputWords int) []byte {
	t.Helper()
	if k.Model == ir.Threads {
		k = simplify.ThreadMembers(k, caps, waveSize)
	}
	program, err := interp.Compile(k, caps, nil)
	if err != nil {
		t.Fatal(err)
	}
	m, output := program.NewMachine(), make([]byte, 4*outputWords)
	m.Buffers = []interp.Memory{{Bytes: input}, {Bytes: output}, {Bytes: []byte{groups, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0}}}
	for group := 0; group < groups && err == nil; group++ {
		if k.Model == ir.Range {
			err = m.RunChunk(int64(group), int64(group+1))
		} else {
			err = m.RunGroup([3]int{group}, [3]int{groups, 1, 1})
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func TestRandomKernelsKeepTheirResults(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		input := make([]byte, 4*inputWords)
		for i := range inputWords {
			input[4*i] = byte(random.IntN(80))
		}
		k, words := randomKernel(random)
		want, simple := interpret(t, k, input, words), simplify.Kernel(k, caps)
		if !bytes.Equal(interpret(t, simple, input, words), want) {
			t.Fatalf("seed %d: simplifying changes the results of\n%v", seed, k)
		}
		vector := Kernel(simple, caps, waveSize, ir.Access{Memory: k.Buffers[2], Elem: ir.I32.Elem})
		if !bytes.Equal(interpret(t, vector, input, words), want) {
			t.Fatalf("seed %d: vectorising changes the results of\n%v", seed, simple)
		}
	}
}
