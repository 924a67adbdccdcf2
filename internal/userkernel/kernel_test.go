package userkernel

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/ptx"
	"github.com/weft/weft/internal/test/ptxtest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/userkernel/spirvreader"
	"github.com/weft/weft/internal/verify/shadercase"
)

const testdata = "../../shader/testdata/"

// record prepares a dispatch on copies of data, which holds the bytes for each binding.
func record(t testing.TB, device backend.Device, l *Loaded, groups [3]int, data [][]byte) (backend.Recording, []backend.Span) {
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
				r, spans := record(t, device, l, [3]int(c.Groups), data)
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
	for _, pattern := range []string{"cases/*/*.spv", "features/*.spv"} {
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
	var kernels []*ir.Kernel
	for i, code := range modules(t) {
		c, err := Source{Code: code}.Compile(Target{Caps: ptxtest.Capabilities(ptx.Ampere), Variant: Variant{Indirect: i%2 == 1}})
		require.NoError(t, err)
		kernels = append(kernels, c.IR)
	}
	ptxtest.Assemble(t, ptx.Ampere, kernels...)
}

// refusedOrContained checks that a module is refused, or else stays inside its memory however it is compiled.
func refusedOrContained(t *testing.T, code []byte) (accepted bool) {
	if _, err := (Source{Code: code}).Reflect(); err != nil {
		return false
	}
	for _, device := range []backend.Device{reference.New(reference.GPU()), reference.New(reference.CPU())} {
		l, err := Source{Code: code}.Load(device, Variant{}, false)
		if errors.Is(err, backend.ErrUnsupported) && strings.Contains(err.Error(), "shared memory") {
			continue
		}
		require.NoError(t, err)
		data := make([][]byte, len(l.Bindings))
		for i := range data {
			data[i] = slices.Repeat([]byte{3, 0, 0, 0, 200, 0, 0, 0, 1, 0, 0, 128}, 1+7*i)
		}
		r, _ := record(t, device, l, [3]int{1, 1, 1}, data)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		err = r.Run(ctx)
		cancel()
		if err != nil && !errors.Is(err, reference.ErrOutOfRange) && (strings.Contains(err.Error(), "out of range") || strings.Contains(err.Error(), "misaligned")) {
			t.Fatalf("the kernel left its memory: %v\n%s", err, l.Kernel.Code())
		}
	}
	return true
}

func FuzzModule(f *testing.F) {
	for _, code := range modules(f)[:6] {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code []byte) { refusedOrContained(t, code) })
}

var mutations = flag.Int("mutations", 600, "how many damaged modules to try")

// Changing one word to a near or borrowed value gets further into the reader than random bytes do.
func TestDamagedModules(t *testing.T) {
	all, accepted := modules(t), 0
	for seed := range *mutations {
		random := rand.New(rand.NewPCG(1, uint64(seed)))
		words, err := spirvreader.Words(all[seed%len(all)])
		require.NoError(t, err)
		for range 1 + random.IntN(3) {
			i := random.IntN(len(words))
			near := words[(i+random.IntN(12))%len(words)]
			words[i] = []uint32{words[i] + 1, words[i] - 1, near, near, uint32(random.IntN(9)), words[i] ^ 1<<random.IntN(32)}[random.IntN(6)]
		}
		code, err := binary.Append(nil, binary.LittleEndian, words)
		require.NoError(t, err)
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			if refusedOrContained(t, code) {
				accepted++
			}
		})
	}
	t.Logf("%d of %d were accepted", accepted, *mutations)
}

func TestEveryTruncationIsRefused(t *testing.T) {
	code := modules(t)[0]
	for size := 0; size < len(code); size += 6 {
		if _, err := (Source{Code: code[:size]}).Reflect(); !errors.Is(err, spirvreader.ErrMalformed) {
			t.Fatalf("the first %d of %d bytes give %v", size, len(code), err)
		}
	}
}
