package cpu

import (
	"strings"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/test/backendtest"
)

// eachTarget runs a test on each instruction set that the processor has.
func eachTarget(t *testing.T, test func(*testing.T, backend.HostDevice)) {
	for _, target := range targets {
		t.Run(target.isa, func(t *testing.T) {
			if !target.isPresent() {
				t.Skip("needs a processor with", target.name)
			}
			test(t, open(t, Driver{isa: target.isa}, 2))
		})
	}
}

func TestConformance(t *testing.T) {
	eachTarget(t, func(t *testing.T, d backend.HostDevice) {
		lanes := []int{1, 2, 8, 16}
		if d.Adapter().Caps.MaskRegisters {
			lanes = []int{1, 4, 8, 16, 32}
		}
		backendtest.Options{Lanes: lanes}.Run(t, d)
	})
	t.Run("interpreted", func(t *testing.T) { backendtest.Run(t, open(t, Driver{Interpret: true}, 2)) })
}

func TestChainsOfIntegerArithmetic(t *testing.T) {
	eachTarget(t, func(t *testing.T, d backend.HostDevice) { backendtest.Chains(t, d) })
}

func TestTheEnvironmentChoosesTheInstructionSet(t *testing.T) {
	adapterWith := func(isa string) (string, error) {
		t.Setenv(isaVariable, isa)
		d, err := Driver{}.Open(0, backend.Options{})
		if err != nil {
			return "", err
		}
		return d.Adapter().Name, d.Close()
	}
	for _, target := range targets {
		name, err := adapterWith(target.isa)
		if target.isPresent() && !strings.HasSuffix(name, "("+target.name+")") {
			t.Errorf("%s gave %q, %v", target.isa, name, err)
		}
		if !target.isPresent() && (err == nil || !strings.Contains(err.Error(), "lacks "+target.name)) {
			t.Errorf("%s, which the processor lacks, gave %q, %v", target.isa, name, err)
		}
	}
	if name, err := adapterWith("interpreter"); !strings.HasSuffix(name, "(interpreted)") {
		t.Errorf("interpreter gave %q, %v", name, err)
	}
	if _, err := adapterWith("sse"); err == nil || !strings.Contains(err.Error(), `WEFT_CPU_ISA is "sse"`) {
		t.Errorf("an unknown name gave %v", err)
	}
}
