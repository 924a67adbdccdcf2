package fuzz

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/internal/verify/operatorcase"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

var (
	mutations = flag.Int("mutations", 300, "how many damaged files each test tries")
	first     = flag.Int("first", 0, "the number of the first damaged file")
	patience  = flag.Duration("patience", time.Minute, "how long one file may take")
)

const (
	budget       = 16 << 20
	mostElements = 1 << 14
	runTime      = 300 * time.Millisecond // A damaged model may well loop for ever, so its run is cancelled.
)

// target is a reader and the files that it is tried on.
type target struct {
	seeds  [][]byte
	damage func(random *rand.Rand, file []byte) []byte
	try    func(t *testing.T, random *rand.Rand, path string)
}

// attempt damages a file as the number says, where 0 leaves it whole, and tries it.
func (g target) attempt(t *testing.T, path string, file []byte, number uint64) {
	random := rand.New(rand.NewPCG(1, number))
	for n := random.IntN(3); number != 0 && n >= 0; n-- {
		file = g.damage(random, file)
	}
	require.NoError(t, os.WriteFile(path, file, 0o600))
	defer time.AfterFunc(*patience, func() { panic(t.Name() + " hangs on " + path) }).Stop()
	g.try(t, random, path)
}

func (g target) test(t *testing.T) {
	path := filepath.Join(t.TempDir(), "damaged")
	for number := *first; number < *first+*mutations; number++ {
		t.Run(strconv.Itoa(number), func(t *testing.T) { g.attempt(t, path, g.seeds[number%len(g.seeds)], uint64(number)) })
	}
}

func (g target) fuzz(f *testing.F) {
	path := filepath.Join(f.TempDir(), "damaged")
	for n, seed := range g.seeds {
		if flag.Lookup("test.fuzz").Value.String() != "" || n == 0 {
			f.Add(seed, uint64(n))
		}
	}
	f.Fuzz(func(t *testing.T, file []byte, number uint64) { g.attempt(t, path, file, number) })
}

// smallFiles returns the files of a few kilobytes that match some patterns.
func smallFiles(t testing.TB, patterns ...string) (files [][]byte) {
	for _, pattern := range patterns {
		for _, path := range require.Must(filepath.Glob(pattern)) {
			if require.Must(os.Stat(path)).Size() < 8<<10 {
				files = append(files, require.Must(os.ReadFile(path)))
			}
		}
	}
	if len(files) == 0 {
		t.Fatalf("no small file matches %v", patterns)
	}
	return files
}

// strays is what the reference device says of a kernel that leaves its memory.
// It also matches the text of an internal error, in case one was wrapped without %w, and the verifier of kernel IR.
var strays = regexp.MustCompile(`internal error|ir: |out of range: |uninitialised: |misaligned: `)

// refusedCleanly reports whether there is an error, which must not be a fault of weft's own.
func refusedCleanly(t *testing.T, err error) bool {
	t.Helper()
	if errors.Is(err, weft.ErrInternal) || err != nil && strays.MatchString(err.Error()) {
		t.Errorf("%.3000s", err)
	}
	return err != nil
}

func models(t testing.TB) target {
	patterns := []string{"../../../cmd/weft/testdata/*.onnx", "../../../onnx/testdata/*/*/model.onnx"}
	if more := os.Getenv("WEFT_FUZZ_MODELS"); more != "" {
		patterns = append(patterns, filepath.Join(more, "*", "model.onnx"))
	}
	return target{smallFiles(t, patterns...), damageProto, func(t *testing.T, random *rand.Rand, path string) {
		dev := wefttest.Open(t, oneOf(random, []string{"reference", "cpu"}), weft.WithMemoryBudget(budget))
		model, err := onnx.Load(dev, path)
		if refusedCleanly(t, err) {
			return
		}
		wefttest.Closing(t, model)
		inputs := map[string]*tensor.Tensor{}
		for _, port := range model.Inputs() {
			if !port.Optional {
				inputs[port.Name] = madeUp(random, port.Desc)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), runTime)
		defer cancel()
		_, err = model.Run(ctx, inputs)
		refusedCleanly(t, err)
	}}
}

// madeUp returns small numbers, which may serve as axes or sizes, and at times an awkward one. It returns nil if desc is too large.
func madeUp(random *rand.Rand, desc tensor.Desc) *tensor.Tensor {
	sizes, count, dynamic := slices.Clone(desc.Sizes), 1, random.IntN(4)
	for axis, size := range sizes {
		if size == tensor.Dynamic {
			sizes[axis] = dynamic
		}
		if count *= min(sizes[axis], mostElements+1); count > mostElements {
			return nil
		}
	}
	numbers := make([]int64, count)
	for i := range numbers {
		if numbers[i] = random.Int64N(4); random.IntN(2*count+2) == 0 {
			numbers[i] = awkward(random, 1)
		}
	}
	x, err := tensor.FromSlice(numbers, sizes...)
	if err == nil {
		x, _ = x.Convert(desc.Type)
	}
	return x
}

func tensors(t testing.TB) target {
	damage := func(random *rand.Rand, file []byte) []byte {
		switch {
		case random.IntN(3) == 0 || len(file) < 10:
			return damageBytes(random, file)
		case file[0] == 0x93: // The length of a header is mended, so that the header is read.
			damaged := slices.Concat(file[:10], damageText(random, file[10:]))
			binary.LittleEndian.PutUint16(damaged[8:], binary.LittleEndian.Uint16(file[8:])+uint16(len(damaged)-len(file)))
			return damaged
		case file[8] == '{':
			damaged := slices.Concat(file[:8], damageText(random, file[8:]))
			binary.LittleEndian.PutUint64(damaged, binary.LittleEndian.Uint64(file)+uint64(len(damaged)-len(file)))
			return damaged
		}
		return damageProto(random, file)
	}
	seeds := smallFiles(t, "../../../tensor/testdata/*.npy", "../../../tensor/testdata/*.safetensors", "../../../cmd/weft/testdata/*/*/*.pb")
	return target{seeds, damage, func(t *testing.T, _ *rand.Rand, path string) {
		for _, read := range []func(string) (*tensor.Tensor, error){tensor.LoadNPY, format.ReadTensorFile} {
			if x, err := read(path); !refusedCleanly(t, err) {
				checkWhole(t, x)
			}
		}
		named, _, err := tensor.LoadSafetensors(path)
		refusedCleanly(t, err)
		for _, x := range named {
			checkWhole(t, x)
		}
	}}
}

// checkWhole requires that a tensor which was accepted has all its elements, and survives being written and read.
func checkWhole(t *testing.T, x *tensor.Tensor) {
	var file bytes.Buffer
	if len(x.Bytes()) != x.DType().Bytes(x.Len()) {
		t.Fatalf("%v has %d bytes", x.Desc(), len(x.Bytes()))
	} else if refusedCleanly(t, tensor.WriteNPY(&file, x)) {
		return
	}
	again := require.Must(tensor.ReadNPY(&file))
	if again.DType() == x.DType() && fmt.Sprint(again) != fmt.Sprint(x) {
		t.Errorf("%v was read back as %v", x, again)
	}
}

func cases(t testing.TB) target {
	var listed []json.RawMessage
	if err := json.Unmarshal(require.Must(os.ReadFile("../../verify/operatorcase/testdata/cases.json")), &listed); err != nil {
		t.Fatal(err)
	}
	g := target{damage: damageText, try: func(t *testing.T, _ *rand.Rand, path string) {
		loaded, err := operatorcase.Load(path)
		refusedCleanly(t, err)
		device := wefttest.Closing(t, exec.NewDevice(drivers.WithBudget(require.Must(reference.Driver{}.Open(0, backend.Options{})), budget)))
		ctx, cancel := context.WithTimeout(t.Context(), runTime)
		defer cancel()
		for _, c := range loaded {
			refusedCleanly(t, c.Run(ctx, device))
		}
	}}
	for _, c := range listed {
		g.seeds = append(g.seeds, c)
	}
	return g
}

func TestDamagedModels(t *testing.T)  { models(t).test(t) }
func TestDamagedTensors(t *testing.T) { tensors(t).test(t) }
func TestDamagedCases(t *testing.T)   { cases(t).test(t) }

func FuzzModel(f *testing.F)  { models(f).fuzz(f) }
func FuzzTensor(f *testing.F) { tensors(f).fuzz(f) }
func FuzzCase(f *testing.F)   { cases(f).fuzz(f) }
