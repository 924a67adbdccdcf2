package ir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/tensor"
)

// Gated is the Attr of an instruction that only some targets have. A kernel's
// text shows it with %+v, so it holds plain data, and memories only in exported
// fields. The values that the instruction uses belong in Args.
type Gated interface {
	// Verify checks the instruction, and that caps allow it. Its operands are
	// known to be visible and its Access, if any, to name a memory of the kernel.
	Verify(in *Instr, caps Capabilities) error
}

// Verify checks that k is well formed and uses only what caps allow.
func Verify(k *Kernel, caps Capabilities) error {
	v := verifier{kernel: k, caps: caps, visible: make([]*Value, k.NumValues), defined: make([]bool, k.NumValues)}
	if err := v.header(); err != nil {
		return err
	}
	return v.block(k.Body)
}

type verifier struct {
	kernel  *Kernel
	caps    Capabilities
	visible []*Value
	defined []bool
	tiles   []Tile // those named so far
}

func (v *verifier) header() error {
	k, caps := v.kernel, v.caps
	if k.Body == nil || len(k.Body.Params)+len(k.Body.Yield) > 0 {
		return errors.New("it needs a body that takes and yields nothing")
	}
	for i, m := range k.Buffers {
		if m.Space != Global || m.Index != i {
			return fmt.Errorf("buffer %d is %v", i, m)
		}
	}
	for i, m := range k.Locals {
		if m.Space == Global || m.Index != i || m.Bytes < 0 {
			return fmt.Errorf("local %d is %v, of %d bytes", i, m, m.Bytes)
		}
	}
	shared := k.SharedBytes()
	threads := k.GroupThreads()
	switch {
	case exceeds(len(k.Buffers), caps.MaxBuffers):
		return fmt.Errorf("it binds %d buffers, and the device allows %d", len(k.Buffers), caps.MaxBuffers)
	case k.Model == Range:
	case slices.Min(k.GroupSize[:]) < 1:
		return fmt.Errorf("its group size is %v", k.GroupSize)
	case exceeds(threads, caps.MaxGroupThreads):
		return fmt.Errorf("its groups have %d threads, and the device allows %d", threads, caps.MaxGroupThreads)
	case exceeds(shared, caps.MaxSharedBytes):
		return fmt.Errorf("it uses %d bytes of shared memory, and the device allows %d", shared, caps.MaxSharedBytes)
	}
	return nil
}

func exceeds(n, limit int) bool { return limit > 0 && n > limit }

func (v *verifier) block(b *Block) error {
	if err := v.define(b.Params, nil); err != nil {
		return err
	}
	for _, in := range b.Instrs {
		if err := v.instruction(in); err != nil {
			return fmt.Errorf("%s: %w", in.Op, err)
		}
	}
	if err := v.use(b.Yield); err != nil {
		return fmt.Errorf("yield: %w", err)
	}
	v.hide(b.Params)
	for _, in := range b.Instrs {
		v.hide(in.Results)
	}
	return nil
}

func (v *verifier) hide(values []*Value) {
	for _, value := range values {
		v.visible[value.ID] = nil
	}
}

func (v *verifier) define(values []*Value, def *Instr) error {
	for _, value := range values {
		if value == nil || value.ID < 0 || value.ID >= len(v.defined) || v.defined[value.ID] || value.Def != def {
			return errors.New("a value is defined twice or belongs elsewhere")
		}
		if err := v.valueType(value.Type); err != nil {
			return err
		}
		v.defined[value.ID], v.visible[value.ID] = true, value
	}
	return nil
}

func (v *verifier) valueType(t Type) error {
	switch {
	case t.Matrix != Matrix{}:
		if len(v.caps.CooperativeMatrix) == 0 {
			return errors.New("the device has no cooperative matrices")
		}
	case t.Lanes < 1 || t.Elem != tensor.Bool && t.Elem.Bits() < 32:
		return fmt.Errorf("no value can have the type %v", t)
	case t.Elem == tensor.Float64 && v.caps.NoFloat64, t.Elem.IsInteger() && t.Elem.Bits() == 64 && v.caps.NoInt64:
		return fmt.Errorf("the device has no %v arithmetic", t.Elem)
	}
	return nil
}

func (v *verifier) use(values []*Value) error {
	for i, value := range values {
		if value == nil || value.ID < 0 || value.ID >= len(v.visible) || v.visible[value.ID] != value {
			return fmt.Errorf("operand %d is not visible here", i)
		}
	}
	return nil
}

func (v *verifier) instruction(in *Instr) error {
	if err := v.use(in.Args); err != nil {
		return err
	}
	if m := in.Access.Memory; m != nil && !slices.Contains(v.kernel.Buffers, m) && !slices.Contains(v.kernel.Locals, m) {
		return fmt.Errorf("%v belongs to another kernel", m)
	}
	for _, inner := range in.Blocks {
		if err := v.block(inner); err != nil {
			return err
		}
	}
	if err := v.define(in.Results, in); err != nil {
		return err
	}
	if use, ok := in.Attr.(TileUse); ok {
		if err := v.keepsShapes(use); err != nil {
			return err
		}
	}
	if gated, ok := in.Attr.(Gated); ok {
		return gated.Verify(in, v.caps)
	}
	return v.signature(in)
}
