package userkernel

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/verify/shadercase"
)

const testdata = "../../shader/testdata/"

// record prepares a dispatch on copies of data, which holds the bytes for each binding.
func record(t testing.TB, device backend.Device, l *Loaded, groups [3]int, data [][]byte, views Views) (backend.Recording, []backend.Span) {
	upload := func(data []byte) backend.Span {
		m, err := device.Allocate(len(data), backend.OnDevice)
		require.NoError(t, err)
		t.Cleanup(m.Release)
		require.NoError(t, device.Write(backend.Whole(m), data))
		return backend.Whole(m)
	}
	var spans []backend.Span
	var sizes []int
	for _, bytes := range data {
		spans, sizes = append(spans, upload(bytes)), append(sizes, len(bytes))
	}
	parameters, err := l.Parameters(groups, sizes)
	require.NoError(t, err)
	parameters, err = views.Describe(l.Compiled, parameters, sizes)
	require.NoError(t, err)
	r, err := device.Record([]backend.Command{l.Dispatch(groups, upload(parameters), backend.Span{}, spans)})
	require.NoError(t, err)
	t.Cleanup(r.Release)
	return r, spans
}

// Package shader runs the cases on every device. Here the vectorised kernels run under the reference's checks, and without a JIT.
func TestVectorisedCases(t *testing.T) {
	interpreter, err := cpu.Driver{Interpret: true}.Open(0, backend.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, interpreter.Close()) })
	dirs, err := filepath.Glob(testdata + "cases/*_*")
	require.NoError(t, err)
	for _, dir := range dirs {
		for _, device := range []backend.Device{reference.New(reference.CPU()), interpreter} {
			t.Run(filepath.Base(dir), func(t *testing.T) {
				c, err := shadercase.Load(dir)
				require.NoError(t, err)
				code, err := os.ReadFile(c.Shader)
				require.NoError(t, err)
				l, err := Source{Code: code}.Load(device, Variant{}, false)
				require.NoError(t, err)
				keys, err := Match(l.Bindings, c.Bind)
				require.NoError(t, err)
				var data [][]byte
				for _, key := range keys {
					data = append(data, c.Bind[key].Bytes())
				}
				r, spans := record(t, device, l, [3]int(c.Groups), data, Views{})
				require.NoError(t, r.Run(t.Context()))
				for i, span := range spans {
					require.NoError(t, device.Read(data[i], span))
				}
				require.NoError(t, c.Check())
			})
		}
	}
}

func modules(t testing.TB) (all [][]byte) {
	for _, pattern := range []string{"cases/*/*.spv", "features/*.spv", "textures/[c-z]*.spv"} {
		paths, err := filepath.Glob(testdata + pattern)
		require.NoError(t, err)
		for _, path := range paths {
			code, err := os.ReadFile(path)
			require.NoError(t, err)
			all = append(all, code)
		}
	}
	return all
}

func TestEveryModuleAssemblesForCUDA(t *testing.T) {
	all := modules(t)
	for _, name := range []string{"arithmetic", "layout", "quads", "waves4"} {
		all = append(all, require.Must(os.ReadFile(testdata+"hlsl/"+name+".slang.spv")))
	}
	var kernels []*ir.Kernel
	for i, code := range all {
		c, err := Source{Code: code}.Compile(Target{Caps: ptxtest.Capabilities(ptx.Ampere), Variant: Variant{Indirect: i%2 == 1}})
		require.NoError(t, err)
		kernels = append(kernels, c.IR)
	}
	ptxtest.Assemble(t, ptx.Ampere, kernels...)
}
