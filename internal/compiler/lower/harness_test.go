package lower_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// trial is one operator on some tensors, of which nil is absent.
type trial struct {
	op       any
	inputs   []*tensor.Tensor
	declared []node.Type
	// symbolic lists axes that have an unknown size, the same in every input that has its value there.
	symbolic []int
}

func on(operator any, inputs ...*tensor.Tensor) trial { return trial{op: operator, inputs: inputs} }

func (r trial) giving(t tensor.DType, shape ...int) trial {
	r.declared = append(r.declared, node.Type{Elem: t})
	if shape != nil {
		r.declared[len(r.declared)-1].Shape = sym.Consts(shape...)
	}
	return r
}

func (r trial) withUnknown(axes ...int) trial {
	r.symbolic = axes
	return r
}

func (r trial) present() []*tensor.Tensor {
	return slices.DeleteFunc(slices.Clone(r.inputs), func(x *tensor.Tensor) bool { return x == nil })
}

// build returns a graph without outputs, and the operator's results.
func (r trial) build() (*node.Graph, []*node.Value, error) {
	g, n, unknown := &node.Graph{}, &node.Node{Op: r.op, Declared: r.declared}, map[[2]int]sym.Expr{}
	for _, x := range r.inputs {
		if n.Inputs = append(n.Inputs, nil); x == nil {
			continue
		}
		shape := sym.Consts(x.Shape()...)
		for axis, size := range x.Shape() {
			if key := [2]int{axis, size}; slices.Contains(r.symbolic, axis) && size != 1 {
				if _, ok := unknown[key]; !ok {
					unknown[key] = sym.NewSize("n").Expr()
				}
				shape[axis] = unknown[key]
			}
		}
		n.Inputs[len(n.Inputs)-1] = g.AddInput("x", node.Type{Elem: x.DType(), Shape: shape}).Value
	}
	results, err := lower.Add(g, n)
	return g, slices.DeleteFunc(slices.Clone(results), func(v *node.Value) bool { return v.Elem == 0 }), err
}

func (r trial) run(t *testing.T, d *exec.Device) ([]*tensor.Tensor, error) {
	g, results, err := r.build()
	if err != nil {
		return nil, err
	}
	g.AddOutputs(results...)
	return compiled(t, d, g).Run(t.Context(), r.present(), exec.RunOptions{})
}

func compiled(t *testing.T, d *exec.Device, g *node.Graph) *exec.Program {
	t.Helper()
	p, err := exec.Compile(d, g, exec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func shaped[T tensor.Element](values []T, shape ...int) *tensor.Tensor {
	return require.Must(tensor.FromSlice(values, shape...))
}

// noise returns float64 elements that are the same on every run.
func noise(shape ...int) *tensor.Tensor {
	x := require.Must(tensor.Zeros(tensor.Float64, shape...))
	values, random := make([]float64, x.Len()), rand.New(rand.NewPCG(uint64(x.Len()), uint64(len(shape))))
	for i := range values {
		values[i] = random.NormFloat64()
	}
	return shaped(values, shape...)
}

func as(t tensor.DType, x *tensor.Tensor) *tensor.Tensor { return require.Must(x.Convert(t)) }

func sameNumbers(got, want []float64, tolerance float64) bool {
	return slices.EqualFunc(got, want, func(a, b float64) bool {
		return a == b || math.IsNaN(a) && math.IsNaN(b) || !math.IsInf(b, 0) && math.Abs(a-b) <= tolerance*math.Abs(b)
	})
}
