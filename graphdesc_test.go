package weft_test

import (
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

func (r rig) node(o op.Operator, inputs []tensor.Desc, output tensor.Desc) weft.GraphNode {
	return weft.GraphNode{Operator: must(r.dev.NewOperator(o, inputs, descs(output)))}
}

// negatedSum is -(x + constant), with its nodes out of order and its input 0 unused.
func (r rig) negatedSum(constant ...float32) weft.GraphDesc {
	all := f32(len(constant))
	return weft.GraphDesc{
		InputCount: 2, OutputCount: 1,
		Nodes: []weft.GraphNode{
			r.node(op.Negate{}, descs(all), all),
			r.node(op.Add{}, descs(all, all), all),
			{Name: "offsets", Constant: tensor.Vector(constant...).Bytes()},
		},
		InputEdges:        []weft.InputEdge{{GraphInput: 1, ToNode: 1}},
		IntermediateEdges: []weft.IntermediateEdge{{FromNode: 1, Name: "sum"}, {FromNode: 2, ToNode: 1, ToInput: 1}},
		OutputEdges:       []weft.OutputEdge{{}},
	}
}

func TestEdgesCarryBytes(t *testing.T) {
	eachRig(t, func(r rig) {
		desc := r.negatedSum(10, 20, 30, 40, 50, 60)
		desc.Nodes[0] = r.node(op.Negate{}, descs(tensor.Desc{Type: tensor.Float32, Sizes: []int{3, 2}, Strides: []int{1, 3}}), f32(3, 2))
		r.expect(r.once(wefttest.Closing(r.T, must(r.dev.CompileGraph(desc, 0))), weft.Range{}, r.upload(1, 2, 3, 4, 5, 6)), -11, -44, -22, -55, -33, -66)

		// Adding 1<<23 to a float's bits doubles it.
		bits := tensor.Describe(tensor.Uint32, 2)
		desc = r.negatedSum(0, 0)
		desc.Nodes[1], desc.Nodes[2].Constant = r.node(op.Add{}, descs(bits, bits), bits), tensor.Vector[uint32](1<<23, 2<<23).Bytes()
		r.expect(r.once(wefttest.Closing(r.T, must(r.dev.CompileGraph(desc, 0))), weft.Range{}, r.upload(3, 5)), -6, -20)

		// One user of an input reads what are gaps to the other.
		even := tensor.Desc{Type: tensor.Float32, Sizes: []int{2}, Strides: []int{2}}
		leading := tensor.Desc{Type: tensor.Float32, Sizes: []int{2}, TotalBytes: 12}
		desc = weft.GraphDesc{
			InputCount: 1, OutputCount: 1, Nodes: []weft.GraphNode{r.node(op.Add{}, descs(even, leading), f32(2))},
			InputEdges: []weft.InputEdge{{}, {ToInput: 1}}, OutputEdges: []weft.OutputEdge{{}},
		}
		r.expect(r.once(wefttest.Closing(r.T, must(r.dev.CompileGraph(desc, 0))), r.upload(1, 20, 300)), 2, 320)
	})
}

func TestInvalidGraphs(t *testing.T) {
	r := cpuRig(t)
	for want, spoil := range map[string]func(*weft.GraphDesc){
		"InputCount is -1":          func(g *weft.GraphDesc) { g.InputCount = -1 },
		"OutputCount is 2":          func(g *weft.GraphDesc) { g.OutputCount = 2 },
		"either an Operator or":     func(g *weft.GraphDesc) { g.Nodes[2].Constant = nil },
		"another device":            func(g *weft.GraphDesc) { g.Nodes[0] = cpuRig(t).negatedSum(1, 2).Nodes[0] },
		"GraphInput is 2":           func(g *weft.GraphDesc) { g.InputEdges[0].GraphInput = 2 },
		"GraphOutput is 1":          func(g *weft.GraphDesc) { g.OutputEdges[0].GraphOutput = 1 },
		`edge 0 "sum": ToNode is 9`: func(g *weft.GraphDesc) { g.IntermediateEdges[0].ToNode = 9 },
		"FromOutput is 1":           func(g *weft.GraphDesc) { g.IntermediateEdges[0].FromOutput = 1 },
		"ToInput is 0; node 2":      func(g *weft.GraphDesc) { g.InputEdges[0].ToNode = 2 },
		"fed already":               func(g *weft.GraphDesc) { g.InputEdges[0].ToInput = 1 },
		"no edge feeds input 0 (A)": func(g *weft.GraphDesc) { g.InputEdges = nil },
		"no edge leaves node 0":     func(g *weft.GraphDesc) { g.OutputEdges[0].FromNode = 1 },
		`"offsets" has 12 bytes`:    func(g *weft.GraphDesc) { g.Nodes[2].Constant = make([]byte, 12) },
		"straight from an input":    func(g *weft.GraphDesc) { g.Nodes[0] = r.node(op.Negate{}, descs(owned(f32(2))), f32(2)) },
		"the graph must have no cycle": func(g *weft.GraphDesc) {
			g.InputEdges, g.IntermediateEdges = nil, append(g.IntermediateEdges, weft.IntermediateEdge{ToNode: 1})
		},
	} {
		desc := r.negatedSum(1, 2)
		spoil(&desc)
		wefttest.Refused(t, errorOf(r.dev.CompileGraph(desc, 0)), weft.ErrInvalid, want)
	}
	capped := cpuRig(t, weft.WithMaxLevel(weft.Level6_1))
	wefttest.Refused(t, errorOf(capped.dev.CompileGraph(capped.negatedSum(1), 0)), weft.ErrUnsupported, "offsets", "6_2")
}

func TestEvictedOperatorsComeBack(t *testing.T) {
	eachRig(t, func(r rig) {
		compiled := wefttest.Closing(r.T, must(r.dev.CompileGraph(r.negatedSum(10, 20), 0)))
		output := r.buffer(8).All()
		list := r.list(r.ready(compiled, []weft.Range{{}, r.upload(1, 2)}, output))
		require.NoError(r.T, list.Run(r.Context()), compiled.Evict(), compiled.Evict(), output.Buffer.Write(0, make([]byte, 8)))
		wefttest.Refused(r.T, list.Run(r.Context()), weft.ErrInvalid, "is evicted")
		require.NoError(r.T, compiled.MakeResident(), list.Run(r.Context()))
		r.expect(output, -11, -22)
	})
}

func TestEvictFreesDeviceMemory(t *testing.T) {
	eachRig(t, func(r rig) {
		if r.dev.Adapter().Kind != weft.Discrete || must(r.dev.FreeBytes()) == 0 {
			r.Skip("needs a GPU that reports its free memory")
		}
		const count, size = 16 << 20, 64 << 20
		constant := slices.Repeat([]float32{10, 20}, count/2)
		compiled := wefttest.Closing(r.T, must(r.dev.CompileGraph(r.negatedSum(constant...), 0)))
		output := r.buffer(size)
		list := r.list(r.ready(compiled, []weft.Range{{}, r.upload(constant...)}, output.All()))
		require.NoError(r.T, list.Run(r.Context()), output.Write(size-16, make([]byte, 16)))
		freed, took := int64(0), int64(0)
		// Other processes move the card's free memory too, such as the tests of other packages.
		for try := 0; try < 20 && min(freed, took) < size; try++ {
			before := must(r.dev.FreeBytes())
			require.NoError(r.T, compiled.Evict())
			evicted := must(r.dev.FreeBytes())
			require.NoError(r.T, compiled.MakeResident(), list.Run(r.Context()))
			freed, took = int64(evicted-before), int64(evicted-must(r.dev.FreeBytes()))
		}
		if r.Logf("Evict freed %d bytes, and MakeResident took %d", freed, took); min(freed, took) < size {
			r.Errorf("want at least %d", size)
		}
		r.expect(output.Slice(size-16, 16), -20, -40, -20, -40)
	})
}
