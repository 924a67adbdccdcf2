package cpu

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/machine"
)

// isaVariable names the environment variable that chooses an instruction set.
const isaVariable = "WEFT_CPU_ISA"

// target is a compiler for one instruction set.
type target struct {
	isa  string // as isaVariable spells it
	name string // as its maker does
	// isPresent reports whether the processor has the instructions, and the system lets them be used.
	isPresent func() bool
	compiler
	disassemble func(*machine.Program) string
}

type compiler interface {
	Capabilities() ir.Capabilities
	Compile(*ir.Kernel) (*machine.Program, error)
}

// target returns the target that the driver or the environment asks for, or else
// the best that the processor has. It returns nil for the interpreter.
func (d Driver) target() (*target, error) {
	if d.Interpret {
		return nil, nil
	}
	if isa := cmp.Or(d.isa, os.Getenv(isaVariable)); isa != "" {
		return targetNamed(isa)
	}
	for _, t := range slices.Backward(targets) {
		if t.isPresent() {
			return t, nil
		}
	}
	return nil, nil
}

func targetNamed(isa string) (*target, error) {
	const interpreter = "interpreter"
	if strings.EqualFold(isa, interpreter) {
		return nil, nil
	}
	known := []string{interpreter}
	for _, t := range targets {
		switch {
		case !strings.EqualFold(isa, t.isa):
			known = append(known, t.isa)
		case t.isPresent():
			return t, nil
		default:
			return nil, fmt.Errorf("%s is %q, but this processor or its system lacks %s", isaVariable, isa, t.name)
		}
	}
	return nil, fmt.Errorf("%s is %q; on %s it can be %s", isaVariable, isa, runtime.GOARCH, strings.Join(known, ", "))
}
