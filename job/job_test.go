package job_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/job"
	"github.com/weft/weft/tensor"
)

func fill(values ...uint32) func(context.Context, [][]byte) error {
	return func(_ context.Context, data [][]byte) error {
		_, err := binary.Encode(data[0], binary.LittleEndian, values)
		return err
	}
}

func keep(values []uint32) func(context.Context, [][]byte) error {
	return func(_ context.Context, data [][]byte) error {
		_, err := binary.Decode(data[0], binary.LittleEndian, values)
		return err
	}
}

// affine returns the kernel to = 3*from + add.
func affine(t *testing.T, d *weft.Device) *weft.Kernel {
	return wefttest.Closing(t, require.Must(d.NewKernel(require.Must(os.ReadFile("../shader/testdata/features/affine.glslang.spv")), weft.KernelOptions{})))
}

func compile(t *testing.T, g *job.Graph) *job.Plan {
	plan, err := g.Compile(t.Context())
	require.NoError(t, err)
	return wefttest.Closing(t, plan)
}

func TestAChainReusesItsBuffers(t *testing.T) {
	const size = 64 << 20
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		g, k, got, want := job.New(d), affine(t, d), make([]uint32, 4), []uint32{1, 2, 3, 4}
		first, last, buffer := g.Transient("first", 16), g.Transient("last", 16), g.Transient("0", size)
		g.Host("fill", fill(want...), first.Create())
		g.Copy("widen", buffer.Create(), first)
		want = slices.Clone(want)
		for i := range uint32(20) {
			next := g.Transient(fmt.Sprint(i+1), size)
			if i == 19 {
				next = last
			}
			g.Kernel(fmt.Sprint("step ", i), k, [3]int{1, 1, 1}, weft.Args{"from": buffer.Read(), "to": next.Create(), "push": i})
			buffer = next
			for j := range want {
				want[j] = 3*want[j] + i
			}
		}
		g.Host("keep", keep(got), last.Read())
		plan := compile(t, g)
		for range 2 {
			clear(got)
			if require.NoError(t, plan.Run(t.Context())); !slices.Equal(got, want) {
				t.Errorf("the chain gives %v, want %v", got, want)
			}
		}
		if peak := plan.TransientBytes(); peak > 2*size+weft.ResourceAlignment {
			t.Errorf("the chain takes %d bytes, want two buffers", peak)
		}
	}, weft.WithDebug(nil))
}

func TestEveryKindOfJobInAnyOrder(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		expression := graph.New(d)
		words := tensor.Describe(tensor.Uint32, 8)
		sum := require.Must(expression.Operator(expression.Input("x", words).Add(expression.Input("y", words))))
		kept := wefttest.Closing(t, require.Must(d.NewBuffer(32, weft.DeviceMemory)))
		require.NoError(t, kept.Write(0, make([]byte, 32)))

		g, got, fail := job.New(d), make([]uint32, 8), error(nil)
		total, counts, x, y := g.Import("total", kept), g.Transient("counts", 12), g.Transient("x", 32), g.Transient("y", 32)
		g.KernelIndirect("triple", affine(t, d), counts, weft.Args{"from": x.Read(), "to": x.Write(), "push": uint32(0)})
		g.Program("add", sum, x.Read(), total.Read(), y.Create())
		g.Copy("accumulate", total.Write(), y)
		g.Host("keep", func(ctx context.Context, data [][]byte) error { return errors.Join(fail, keep(got)(ctx, data)) }, total.Read())
		g.Host("count", fill(1, 1, 1), counts.Create())
		g.Host("fill", fill(1, 2, 3, 4, 5, 6, 7, 8), x.Create())
		plan := compile(t, g)
		if want := []string{"count", "fill", "triple", "add", "accumulate", "keep"}; !slices.Equal(plan.Order(), want) {
			t.Errorf("the order is %v, want %v", plan.Order(), want)
		}
		fail = errors.New("the disk is full")
		wefttest.Refused(t, plan.Run(t.Context()), fail, `"keep"`)
		fail = nil
		require.NoError(t, plan.Run(t.Context()))
		if want := []uint32{6, 12, 18, 24, 10, 12, 14, 16}; !slices.Equal(got, want) {
			t.Errorf("two runs add up to %v, want %v", got, want)
		}
		require.NoError(t, plan.Close())
		wefttest.Refused(t, plan.Run(t.Context()), weft.ErrClosed)
	}, weft.WithDebug(nil))
}

func TestMistakesNameTheirJobs(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	for want, build := range map[string]func(g *job.Graph, a, b *job.Buffer){
		`cycle: "x" waits for "z" waits for "y" waits for "x"`: func(g *job.Graph, a, b *job.Buffer) {
			c := g.Transient("c", 4)
			g.Copy("x", a.Create(), c)
			g.Copy("y", b.Create(), a)
			g.Copy("z", c.Create(), b)
		},
		`cycle: "x" waits for "y" waits for "x"`: func(g *job.Graph, a, b *job.Buffer) {
			g.Host("x", fill(), a.Create()).After(g.Copy("y", b.Create(), a))
		},
		`job "x" uses the buffer "b", which no job creates`: func(g *job.Graph, a, b *job.Buffer) { g.Copy("x", a.Create(), b) },
		`"a" is created by job "x" and again by job "y"`: func(g *job.Graph, a, _ *job.Buffer) {
			g.Host("x", fill(), a.Create())
			g.Host("y", fill(), a.Create())
		},
		`job "x": it says that it reads to, which its kernel writes`: func(g *job.Graph, a, b *job.Buffer) {
			g.Kernel("x", affine(t, d), [3]int{1, 1, 1}, weft.Args{"from": a.Read(), "to": b.Read()})
		},
		`job "x": command list: kernel "main": nothing is bound to "from"`: func(g *job.Graph, a, _ *job.Buffer) {
			g.Kernel("x", affine(t, d), [3]int{1, 1, 1}, weft.Args{"to": a.Create(), "push": uint32(0)})
		},
		`job "x": it says that it creates from, which its kernel never writes`: func(g *job.Graph, a, b *job.Buffer) {
			g.Kernel("x", affine(t, d), [3]int{1, 1, 1}, weft.Args{"from": a.Create(), "to": b.Create(), "push": uint32(0)})
		},
		`job "x": it says that it creates an input`: func(g *job.Graph, a, b *job.Buffer) {
			expression := graph.New(d)
			x := expression.Input("x", tensor.Describe(tensor.Float32, 1))
			g.Program("x", require.Must(expression.Operator(x.Add(x))), a.Create(), b.Create())
		},
		`"c" has the size -1`: func(g *job.Graph, _, _ *job.Buffer) { g.Transient("c", -1) },
		`"c" has the size 9`:  func(g *job.Graph, _, _ *job.Buffer) { g.Transient("c", math.MaxInt) },
		`device is nil`:       func(g *job.Graph, _, _ *job.Buffer) { *g = *job.New(nil) },
		`job "x": use 0 is of no buffer of this graph`: func(g *job.Graph, _, _ *job.Buffer) {
			g.Host("x", fill(), job.New(d).Transient("other", 4).Create())
		},
	} {
		g := job.New(d)
		build(g, g.Transient("a", 4), g.Transient("b", 4))
		_, err := g.Compile(t.Context())
		wefttest.Refused(t, err, weft.ErrInvalid, want)
	}
}

func TestHostDataIsCopiedWhenAJobIsAdded(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	g, from, got := job.New(d), []uint32{1, 2, 3, 4}, make([]uint32, 4)
	to := g.Transient("to", 16)
	g.Kernel("triple", affine(t, d), [3]int{1, 1, 1}, weft.Args{"from": from, "to": to.Create(), "push": uint32(0)})
	g.Host("keep", keep(got), to.Read())
	clear(from)
	if require.NoError(t, compile(t, g).Run(t.Context())); !slices.Equal(got, []uint32{3, 6, 9, 12}) {
		t.Errorf("got %v, want the triples of what was given", got)
	}
}

func TestCloseDuringARun(t *testing.T) {
	var plan *job.Plan
	g := job.New(wefttest.Open(t, "cpu"))
	g.Host("close", func(context.Context, [][]byte) error { return plan.Close() })
	plan = compile(t, g)
	wefttest.Refused(t, plan.Run(t.Context()), weft.ErrBusy)
}

func Example() {
	device, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = device.Close() }()

	g := job.New(device)
	a, b := g.Transient("a", 5), g.Transient("b", 5)
	g.Host("print", func(_ context.Context, data [][]byte) error { _, err := fmt.Printf("%s\n", data[0]); return err }, b.Read())
	g.Copy("copy", b.Create(), a)
	g.Host("greet", func(_ context.Context, data [][]byte) error { copy(data[0], "hello"); return nil }, a.Create())
	plan, err := g.Compile(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Order())
	if err := errors.Join(plan.Run(context.Background()), plan.Close()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// [greet copy print]
	// hello
}
