package fuzz

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

// These write ONNX's messages, each as a field of the message that holds it.

func part(id protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, id, protowire.BytesType), strings.Join(parts, "")))
}

func number(id protowire.Number, n int) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, id, protowire.VarintType), uint64(n)))
}

// operation is the body of a node. ports lists its output and then its inputs.
func operation(operator, ports string, attributes ...string) string {
	names := strings.Fields(ports)
	parts := []string{part(4, operator), part(2, names[0])}
	for _, name := range names[1:] {
		parts = append(parts, part(1, name))
	}
	return strings.Join(append(parts, attributes...), "")
}

func graphNode(operator, ports string, attributes ...string) string {
	return part(1, operation(operator, ports, attributes...))
}

func intAttribute(name string, n int) string { return part(5, part(1, name), number(3, n)) }

func integers(name string, values ...int64) string {
	return part(5, number(1, len(values)), number(2, 7), part(8, name), part(9, string(require.Must(binary.Append(nil, binary.LittleEndian, values)))))
}

// floatInput declares the input x. A negative size is symbolic.
func floatInput(sizes ...int) string {
	var dims []string
	for axis, size := range sizes {
		if dims = append(dims, part(1, number(1, size))); size < 0 {
			dims[axis] = part(1, part(2, fmt.Sprint("n", axis)))
		}
	}
	return part(11, part(1, "x"), part(2, part(1, number(1, 1), part(2, dims...))))
}

func output(name string) string { return part(12, part(1, name)) }

func model(graph ...string) string { return number(1, 10) + part(8, number(2, 21)) + part(7, graph...) }

// chain repeats some nodes, whose names may hold the round's number as @ and the next as #. The last round gives y#.
func chain(rounds int, nodes func(named func(string) string) string) string {
	var all strings.Builder
	for n := range rounds {
		all.WriteString(nodes(strings.NewReplacer("@", fmt.Sprint(n), "#", fmt.Sprint(n+1)).Replace))
	}
	return all.String() + output(fmt.Sprint("y", rounds))
}

// linearResize resizes to the sizes s.
func linearResize(ports string) string {
	return graphNode("Resize", ports, part(1), part(1), part(1, "s"), part(5, part(1, "mode"), part(4, "linear")))
}

func nestedIfs(depth int) string {
	graph := graphNode("Neg", "y x") + output("y")
	for range depth {
		branches := part(5, part(1, "then_branch"), part(6, graph)) + part(5, part(1, "else_branch"), part(6, graphNode("Abs", "y x"), output("y")))
		graph = graphNode("If", "y c", branches) + output("y")
	}
	return model(floatInput(1), graphNode("Cast", "c x", intAttribute("to", 9)), graph)
}

// doublingFunctions has functions that each call the one before twice.
func doublingFunctions(depth int) string {
	file, callee := "", "Neg"
	for n := range depth {
		file += part(25, part(1, fmt.Sprint("F", n)), part(4, "x"), part(5, "y"), part(9, number(2, 21)),
			part(7, operation(callee, "h x")), part(7, operation(callee, "y h")))
		callee = fmt.Sprint("F", n)
	}
	return model(floatInput(1), graphNode(callee, "y x"), output("y")) + file
}

// outsize is a small file that asks for a great deal.
type outsize struct {
	file    func() string
	refusal string // "" if it must run
}

func outsizeModels() map[string]outsize {
	type names = func(string) string
	start := graphNode("Identity", "y0 x")
	repeated := func(rounds int, before string, nodes func(names) string) func() string {
		return func() string { return model(before, chain(rounds, nodes)) }
	}
	single := func(graph ...string) func() string {
		return func() string { return model(append(graph, output("y"))...) }
	}
	return map[string]outsize{
		"rank of an input": {single(floatInput(slices.Repeat([]int{1}, 20000)...), graphNode("Neg", "y x")), "axes"},
		"rank that doubles": {repeated(30, floatInput(1, 1)+graphNode("Cast", "y0 x", intAttribute("to", 7)), func(n names) string {
			return graphNode("Gather", n("y# y@ y@"))
		}), "axes"},
		"size that doubles": {repeated(100, floatInput(1)+start, func(n names) string {
			return graphNode("Concat", n("y# y@ y@"), intAttribute("axis", 0))
		}), "elements"},
		"count that wraps to 0": {single(floatInput(1), integers("s", 1<<32, 1<<32), graphNode("Expand", "h x s"), graphNode("ReduceSum", "y h")), "elements"},
		"tiles that wrap to 0":  {single(floatInput(1), integers("s", 1<<32), graphNode("Expand", "h x s"), graphNode("Tile", "y h s")), "elements"},
		"huge constant":         {single(integers("s", 1<<40), graphNode("ConstantOfShape", "y s")), "memory"},
		"huge result":           {single(floatInput(1), integers("s", 1<<40), graphNode("Expand", "y x s")), "memory"},
		"nested graphs":         {func() string { return nestedIfs(200) }, "deep"},
		"doubling functions":    {func() string { return doublingFunctions(60) }, "nodes"},
		"long chain":            {repeated(1<<17+1, floatInput(1)+start, func(n names) string { return graphNode("Neg", n("y# y@")) }), "chains"},
		"squared sizes": {repeated(12, floatInput(-1, -1, -1, -1)+graphNode("Shape", "s x")+graphNode("ReduceSum", "y0 s"), func(n names) string {
			return graphNode("Mul", n("y# y@ y@"))
		}), ""},
		"nested divisions of sizes": {repeated(200, floatInput(-1)+graphNode("Shape", "y0 x")+integers("three", 3)+integers("five", 5), func(n names) string {
			return graphNode("Div", n("a@ y@ three")) + graphNode("Mod", n("b@ y@ five")) + graphNode("Add", n("y# a@ b@"))
		}), ""},
		"shuffles": {repeated(200, floatInput(6, 35)+start+integers("s", 10, 21), func(n names) string {
			return graphNode("Reshape", n("h@ y@ s")) + graphNode("Transpose", n("y# h@"))
		}), ""},
		"reflections": {repeated(100, floatInput(9)+start+integers("p", 2, -2), func(n names) string {
			return graphNode("Pad", n("y# y@ p"), part(5, part(1, "mode"), part(4, "reflect")))
		}), ""},
		"slices of slices": {repeated(100, floatInput(-1)+start+integers("from", -900)+integers("to", 1000), func(n names) string {
			return graphNode("Slice", n("h@ y@ from to")) + graphNode("Concat", n("y# h@ h@"), intAttribute("axis", 0))
		}), ""},
		"gathers of gathers": {repeated(100, floatInput(4)+graphNode("Cast", "y0 x", intAttribute("to", 7)), func(n names) string {
			return graphNode("GatherElements", n("y# y@ y@"))
		}), ""},
		"long interpolation":       {single(floatInput(3), integers("s", 1<<23), linearResize("y x")), "memory"},
		"interpolation that wraps": {single(floatInput(3), integers("s", 1<<63-1), linearResize("y x")), "elements"},
		"many long interpolations": {repeated(100, floatInput(3)+start+integers("s", 1<<22), func(n names) string {
			return linearResize(n("h@ y@")) + graphNode("ReduceSum", n("y# h@"))
		}), "memory"},
		"wide join": {single(floatInput(1), graphNode("Concat", "y"+strings.Repeat(" x", 5000), intAttribute("axis", 0))), ""},
		"wide sum":  {single(floatInput(1), graphNode("Sum", "y"+strings.Repeat(" x", 5000))), ""},
	}
}

// mostAllocated bounds all that one of these models allocates, freed or not. That bounds its time too.
const mostAllocated = 2 << 30

func TestOutsizeModels(t *testing.T) {
	dev := wefttest.Open(t, "cpu", weft.WithMemoryBudget(budget))
	for name, c := range outsizeModels() {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "model.onnx")
			require.NoError(t, os.WriteFile(path, []byte(c.file()), 0o600))
			defer time.AfterFunc(*patience, func() { panic(t.Name() + " hangs") }).Stop()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := loadAndRun(t, dev, path)
			runtime.ReadMemStats(&after)
			t.Logf("it allocated %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
			if refusedCleanly(t, err) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("the error is %.300v; want one that says %q", err, c.refusal)
			}
			if after.TotalAlloc-before.TotalAlloc > mostAllocated {
				t.Errorf("that is over %d", mostAllocated>>20)
			}
		})
	}
}

func loadAndRun(t *testing.T, dev *weft.Device, path string) error {
	m, err := onnx.Load(dev, path)
	if err != nil {
		return err
	}
	inputs := map[string]*tensor.Tensor{}
	for _, port := range wefttest.Closing(t, m).Inputs() {
		sizes := slices.Clone(port.Desc.Sizes)
		for axis, size := range sizes {
			sizes[axis] = max(size, 1)
		}
		inputs[port.Name] = require.Must(tensor.Zeros(port.Desc.Type, sizes...))
	}
	_, err = m.Run(t.Context(), inputs)
	return err
}

func TestAnOldScanWithMoreOutputsThanItsBody(t *testing.T) {
	body := part(5, part(1, "body"), part(6, part(11, part(1, "item")), graphNode("Neg", "next item"), output("next")))
	scan := part(1, part(4, "Scan"), part(1), part(1, "x"), part(2, "y"), part(2, "z"), body, intAttribute("num_scan_inputs", 1))
	file := number(1, 3) + part(8, number(2, 8)) + part(7, floatInput(1, 3), scan, output("y"))
	_, err := onnx.LoadBytes(wefttest.Open(t, "cpu"), []byte(file))
	wefttest.Refused(t, err, nil, "2 outputs", "only 1")
}
