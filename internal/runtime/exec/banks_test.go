package exec_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// smallAllocations is a device that allocates little at a time.
type smallAllocations struct{ backend.Device }

const maxAllocation = 20 << 10

func (d smallAllocations) Adapter() backend.Adapter {
	adapter := d.Device.Adapter()
	adapter.MaxAllocation = maxAllocation
	return adapter
}

func (d smallAllocations) Allocate(bytes int, place backend.Place) (backend.Memory, error) {
	if bytes > maxAllocation {
		return nil, fmt.Errorf("%w: %d bytes in one piece", backend.ErrOutOfMemory, bytes)
	}
	return d.Device.Allocate(bytes, place)
}

func TestModelLargerThanOneAllocation(t *testing.T) {
	const width, terms = 1000, 12
	d := exec.NewDevice(smallAllocations{reference.New(reference.GPU())})
	defer d.Close()
	// Each product has a weight of its own, and all are stored before any is added.
	g := &node.Graph{}
	x := g.AddInput("x", floats(sym.NewSize("rows").Expr(), sym.Const(1)))
	var products []*node.Value
	for i := range terms {
		weight := require.Must(tensor.FromSlice(slices.Repeat([]float32{float32(i)}, width), 1, width))
		products = append(products, apply(g, op.Multiply{}, x.Value, g.AddConstant("weight", tensor.Float32, []int{1, width}, weight.Bytes())))
	}
	sum := products[0]
	for _, product := range products[1:] {
		sum = apply(g, op.Add{}, sum, product)
	}
	g.Outputs = []node.Output{{Value: apply(g, op.Reduce{Function: op.ReduceSum}, sum)}}
	p := require.Must(exec.Compile(d, g, exec.Options{Plain: true}))
	defer p.Close()
	run := func(rows int) ([]*tensor.Tensor, error) {
		ones := require.Must(tensor.FromSlice(slices.Repeat([]float32{1}, rows), rows, 1))
		return p.Run(t.Context(), []*tensor.Tensor{ones}, exec.RunOptions{})
	}
	for _, rows := range []int{1, 2, 4, 5, 1} {
		want(t, require.Must(run(rows))[0], float64(rows*width*terms*(terms-1)/2))
	}
	if _, err := run(6); !errors.Is(err, backend.ErrOutOfMemory) {
		t.Errorf("a tensor past the limit gave %v", err)
	}
}
