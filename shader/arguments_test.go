package shader_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/job"
	"github.com/weft/weft/tensor"
)

// eachWayToDispatch runs the kernel affine, which leaves 3*from + push, and gives a test the result or the error.
func eachWayToDispatch(t *testing.T, given weft.Args, test func(t *testing.T, result []byte, err error)) {
	d := wefttest.Open(t, "cpu")
	k := newKernel(t, d, affine(t), weft.KernelOptions{})
	with := func(to any) weft.Args {
		args := maps.Clone(given)
		args["to"] = to
		return args
	}
	ways := map[string]func(t *testing.T, to *weft.Buffer) error{
		"Run": func(t *testing.T, to *weft.Buffer) error { return k.Run(t.Context(), oneGroup, with(to)) },
		"indirect": func(t *testing.T, to *weft.Buffer) error {
			list := newList(t, d)
			if err := list.DispatchIndirect(k, newBuffer(t, d, words(1, 1, 1)).All(), with(to)); err != nil {
				return err
			}
			return errors.Join(list.End(), list.Run(t.Context()))
		},
		"job": func(t *testing.T, to *weft.Buffer) error {
			g := job.New(d)
			g.Kernel("affine", k, oneGroup, with(g.Import("to", to).Write()))
			plan, err := g.Compile(t.Context())
			if err != nil {
				return err
			}
			return wefttest.Closing(t, plan).Run(t.Context())
		},
		"graph": func(t *testing.T, to *weft.Buffer) error {
			g := graph.New(d)
			program, err := g.Compile(g.Dispatch(k, oneGroup, with(tensor.Describe(tensor.Uint32, 4)))["to"])
			if err != nil {
				return err
			}
			results := require.Must(wefttest.Closing(t, program).Run(t.Context()))
			return to.Write(0, require.Must(results[0].Host()).Bytes())
		},
	}
	for name, dispatch := range ways {
		t.Run(name, func(t *testing.T) {
			result := make([]byte, 16)
			to := newBuffer(t, d, result)
			err := dispatch(t, to)
			require.NoError(t, to.Read(0, result))
			test(t, result, err)
		})
	}
}

func TestShortConstantsAreRefused(t *testing.T) {
	eachWayToDispatch(t, weft.Args{"from": counting(4), "push": uint16(1)}, func(t *testing.T, _ []byte, err error) {
		wefttest.Refused(t, err, weft.ErrInvalid, "too short: it has 2 bytes, and the shader declares 4")
	})
	d := wefttest.Open(t, "cpu")
	k := newKernel(t, d, module(t, "testdata/features/barriers.hlsl", "slang"), weft.KernelOptions{})
	err := k.Run(t.Context(), oneGroup, weft.Args{"b0": newBuffer(t, d, make([]byte, 3)), "results": make([]uint32, 30)})
	wefttest.Refused(t, err, weft.ErrInvalid, "too short")
}

func TestWideNumbersAreConvertedOrRefused(t *testing.T) {
	for _, from := range []any{tensor.Vector[float64](1, 2, 3, 4), []int{1, 2, 3, 4}} {
		eachWayToDispatch(t, weft.Args{"from": from, "push": 10.0}, func(t *testing.T, result []byte, err error) {
			require.NoError(t, err)
			equal(t, "to", result, words(13, 16, 19, 22))
		})
	}
	eachWayToDispatch(t, weft.Args{"from": []int64{1 << 40}, "push": 1}, func(t *testing.T, _ []byte, err error) {
		wefttest.Refused(t, err, weft.ErrInvalid, "uint32 cannot hold")
	})
	d := wefttest.Open(t, "cpu")
	k := newKernel(t, d, affine(t), weft.KernelOptions{})
	err := k.Run(t.Context(), oneGroup, weft.Args{"from": counting(4), "to": make([]float64, 4), "push": 1})
	wefttest.Refused(t, err, weft.ErrInvalid, "writes uint32 numbers to it, so it cannot be float64")

	k = newKernel(t, d, module(t, "testdata/hlsl/layout.hlsl", "slang"), weft.KernelOptions{})
	bytes := func() []byte { return make([]byte, 64) }
	err = k.Run(t.Context(), oneGroup, weft.Args{"b0": make([]float64, 4), "push": bytes(), "t0": bytes(), "t1": bytes(), "u0": bytes(), "u1": bytes()})
	wefttest.Refused(t, err, weft.ErrInvalid, "a mixture of")
}

func TestOneSliceForTwoOutputs(t *testing.T) {
	k := newKernel(t, wefttest.Open(t, "cpu"), module(t, "testdata/hlsl/layout.hlsl", "slang"), weft.KernelOptions{})
	zeros, both := make([]byte, 64), make([]byte, 32)
	args := weft.Args{"b0": zeros, "push": counting(6), "t0": zeros, "t1": zeros, "u0": both, "u1": both}
	require.NoError(t, k.Run(t.Context(), oneGroup, args))
	equal(t, "the colour", both[:4], []byte{0, 255, 51, 255})
	equal(t, "the fifth result", both[16:20], tensor.Vector[float32](2).Bytes())
	args["u1"] = both[16:]
	wefttest.Refused(t, k.Run(t.Context(), oneGroup, args), weft.ErrInvalid, "partly overlaps")
}

func TestIndirectDispatchOfManyGroups(t *testing.T) {
	const groups = 70000
	d := wefttest.Open(t, "cpu")
	to, list := newBuffer(t, d, make([]byte, 16*groups)), newList(t, d)
	args := weft.Args{"from": counting(4 * groups), "to": to, "push": 1}
	require.NoError(t, list.DispatchIndirect(newKernel(t, d, affine(t), weft.KernelOptions{}), newBuffer(t, d, words(groups, 1, 1)).All(), args))
	last := make([]byte, 4)
	require.NoError(t, list.End(), list.Run(t.Context()), to.Read(16*groups-4, last))
	equal(t, "the last result", last, words(3*(4*groups-1)+1))
}

func TestJobsRefuseImportsThatOverlap(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	memory := wefttest.Closing(t, require.Must(d.NewMemory(1024, weft.DeviceMemory)))
	g := job.New(d)
	g.Import("all", wefttest.Closing(t, require.Must(memory.NewBuffer(0, 1024))))
	g.Import("start", wefttest.Closing(t, require.Must(memory.NewBuffer(0, 256))))
	_, err := g.Compile(t.Context())
	wefttest.Refused(t, err, weft.ErrInvalid, `"all" and "start" overlap`)
}
