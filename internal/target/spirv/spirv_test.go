package spirv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/reference"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/test/backendtest"
	"github.com/weft/weft/tensor"
)

// filtered is a reference device that passes each kernel through a function first.
type filtered struct {
	backend.Device
	filter func(*ir.Kernel) (*ir.Kernel, error)
}

func (d filtered) Load(kernels []*ir.Kernel) ([]backend.Kernel, error) {
	k, err := d.filter(kernels[0])
	if err != nil {
		return nil, err
	}
	return d.Device.Load([]*ir.Kernel{k})
}

func TestModulesAreValid(t *testing.T) {
	if _, err := exec.LookPath("spirv-val"); err != nil {
		t.Skip("needs spirv-val, from SPIRV-Tools")
	}
	targets := []Target{
		{SubgroupSize: 4, Float64: true},
		{
			SubgroupSize: 64, Addresses: true, Int64: true, Int64Atomics: true, Float64: true, Float16: true, Narrow: true, SharedViews: true, MiscompilesLongs: true,
			Controls: []FloatControl{{spv.ExecutionModeRoundingModeRTE, 16}, {spv.ExecutionModeDenormPreserve, 32}},
		},
	}
	backendtest.Options{Lanes: []int{1}}.Run(t, filtered{reference.New(reference.GPU()), func(k *ir.Kernel) (*ir.Kernel, error) {
		for _, target := range targets {
			module, err := Compile(k, target)
			if errors.Is(err, errors.ErrUnsupported) && !target.Int64 && strings.Contains(err.Error(), "shaderBufferInt64Atomics") {
				continue
			} else if err != nil {
				return nil, err
			}
			data, _ := binary.Append(nil, binary.LittleEndian, module.Words)
			validator := exec.Command("spirv-val", "--target-env", "vulkan1.2", "-")
			validator.Stdin = bytes.NewReader(data)
			if output, err := validator.CombinedOutput(); err != nil {
				return nil, errors.New(string(output))
			}
		}
		return k, nil
	}})
}

func TestCopyOfHalvesIsOneWideAccessEachWay(t *testing.T) {
	b := ir.NewBuilder("copy", ir.Threads, ir.Capabilities{})
	index := b.OpInt(ir.Mul, b.Position(ir.ThreadID, 0), 8)
	halves := func(readOnly bool) ir.Access {
		return ir.Access{Memory: b.Buffer(readOnly), Elem: tensor.Float16, Align: 8}
	}
	b.Store(halves(false), index, b.Load(halves(true), 8, index, nil), nil)
	module, err := Compile(b.Finish(), Target{Addresses: true, Int64: true, Float16: true})
	if err != nil {
		t.Fatal(err)
	}
	text := spv.Disassemble(module.Words)
	if strings.Count(text, " 2 16\n") != 2 || strings.Contains(text, "OpFConvert") {
		t.Errorf("want two accesses aligned to 16 and no conversion in\n%s", text)
	}
}

// The rule is VUID-StandaloneSpirv-SubgroupVoteKHR-07951.
func TestSubgroupScopeHasItsCapability(t *testing.T) {
	b := ir.NewBuilder("test", ir.Threads, ir.Capabilities{})
	b.CooperativeBarrier()
	module, err := Compile(b.Finish(), Target{SubgroupSize: 32})
	if err != nil {
		t.Fatal(err)
	}
	if text := spv.Disassemble(module.Words); !strings.Contains(text, fmt.Sprintln("OpCapability", spv.CapabilityGroupNonUniform)) {
		t.Errorf("want the capability GroupNonUniform in\n%s", text)
	}
}

func TestUnknownInstructionIsRefusedByName(t *testing.T) {
	b := ir.NewBuilder("test", ir.Threads, ir.Capabilities{})
	b.Each(b.Int(ir.I32, 0), b.Position(ir.ThreadID, 0), 1, func(i *ir.Value) {
		b.If(b.OpInt(ir.Eq, i, 1), func() { b.Append(&ir.Instr{Op: "tensor.load", Attr: struct{}{}}) })
	})
	if _, err := Compile(b.Finish(), Target{}); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "tensor.load") {
		t.Errorf("got %v", err)
	}
}
