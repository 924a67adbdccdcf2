package backend

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/ir"
)

type countedKernel struct {
	name string
	live *atomic.Int32
}

func (k countedKernel) Code() string { return k.name }
func (k countedKernel) Release()     { k.live.Add(-1) }

func TestLoadEachKeepsOrderOrReleasesAll(t *testing.T) {
	var live atomic.Int32
	load := func(k *ir.Kernel) (Kernel, error) {
		if k.Name == "bad" {
			return countedKernel{k.Name, &live}, ErrUnsupported
		}
		live.Add(1)
		return countedKernel{k.Name, &live}, nil
	}
	_, err := LoadEach([]*ir.Kernel{{Name: "a"}, {Name: "bad"}, {Name: "b"}}, 2, load)
	if !errors.Is(err, ErrUnsupported) || !strings.HasPrefix(err.Error(), `kernel "bad": `) || live.Load() != 0 {
		t.Errorf("got %v, with %d kernels left", err, live.Load())
	}
	kernels, err := LoadEach([]*ir.Kernel{{Name: "a"}, {Name: "b"}}, 2, load)
	if err != nil || kernels[0].Code()+kernels[1].Code() != "ab" || live.Load() != 2 {
		t.Errorf("got %v, %v", kernels, err)
	}
}

func TestACodeGeneratorsPanicIsAnInternalError(t *testing.T) {
	_, err := LoadEach([]*ir.Kernel{{Name: "a"}}, 2, func(*ir.Kernel) (Kernel, error) { panic("no register") })
	if !errors.Is(err, fault.ErrInternal) || !strings.Contains(err.Error(), "shared_test.go") {
		t.Errorf("got %v, want an internal error with its stack", err)
	}
}

type sixteenBytes struct{ Memory }

func (sixteenBytes) Size() int { return 16 }

func TestMemoryOfChecksTheSpan(t *testing.T) {
	m := sixteenBytes{}
	for span, want := range map[Span]string{
		{m, 8, 8}:           "<nil>",
		{m, 9, 8}:           "8 bytes at offset 9 lie outside a memory of 16",
		{m, -1, 8}:          "lie outside",
		{m, 8, math.MaxInt}: "lie outside",
		{m, 8, 7}:           "8 bytes do not fit a span of 7",
		{nil, 0, 8}:         "not of this device",
	} {
		if _, err := MemoryOf[sixteenBytes](span, 8); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %s", span, err, want)
		}
	}
}
