package property

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

const (
	guardBytes = compiler.Alignment
	guardValue = 0xFF // NaN in every float type, so a stray read shows too
)

// guarded runs each kernel on copies of its buffers that lie between guard
// bytes. That covers temporaries, which otherwise share one allocation.
type guarded struct{ backend.Device }

// Close leaves the device, which the tests share, open.
func (guarded) Close() error { return nil }

// guardedCopy is where a dispatch's buffer lies in the arena.
type guardedCopy struct {
	original backend.Span
	offset   int
	owner    string
}

type guardedRecording struct {
	backend.Recording
	device backend.Device
	arena  backend.Memory
	copies []guardedCopy
}

func (d guarded) Record(commands []backend.Command) (backend.Recording, error) {
	r, size := &guardedRecording{device: d.Device}, guardBytes
	copiesOf := make([][]guardedCopy, len(commands))
	for n, command := range commands {
		dispatch, _ := command.(backend.Dispatch)
		for slot, span := range dispatch.Buffers {
			if span.Size > 0 && findCopy(copiesOf[n], span) < 0 {
				copiesOf[n] = append(copiesOf[n], guardedCopy{span, size, fmt.Sprintf("buffer %d of command %d", slot, n)})
				size += compiler.Align(span.Size) + guardBytes
			}
		}
		r.copies = append(r.copies, copiesOf[n]...)
	}
	var err error
	if r.arena, err = d.Allocate(size, backend.OnDevice); err != nil {
		return nil, err
	}
	var relocated []backend.Command
	for n, command := range commands {
		relocated = append(relocated, r.relocate(command, copiesOf[n])...)
	}
	if err = d.Write(backend.Whole(r.arena), bytes.Repeat([]byte{guardValue}, size)); err == nil {
		r.Recording, err = d.Device.Record(relocated)
	}
	return r, err
}

func findCopy(copies []guardedCopy, span backend.Span) int {
	return slices.IndexFunc(copies, func(c guardedCopy) bool { return c.original == span })
}

func (r *guardedRecording) relocate(command backend.Command, copies []guardedCopy) []backend.Command {
	dispatch, ok := command.(backend.Dispatch)
	if !ok {
		return []backend.Command{command}
	}
	var before, after []backend.Command
	dispatch.Buffers = slices.Clone(dispatch.Buffers)
	for _, c := range copies {
		moved := backend.Whole(r.arena).Slice(c.offset, c.original.Size)
		before, after = append(before, backend.Copy{To: moved, From: c.original}), append(after, backend.Copy{To: c.original, From: moved})
		for slot, span := range dispatch.Buffers {
			if span == c.original {
				dispatch.Buffers[slot] = moved
			}
		}
	}
	return slices.Concat(before, []backend.Command{dispatch}, after)
}

func (r *guardedRecording) Run(ctx context.Context) error {
	if err := r.Recording.Run(ctx); err != nil {
		return err
	}
	arena := make([]byte, r.arena.Size())
	if err := r.device.Read(arena, backend.Whole(r.arena)); err != nil {
		return err
	}
	for _, c := range r.copies {
		before, after := arena[c.offset-guardBytes:c.offset], arena[c.offset+c.original.Size:][:guardBytes]
		if bytes.Count(slices.Concat(before, after), []byte{guardValue}) != 2*guardBytes {
			return fmt.Errorf("a guard next to %s (%d bytes) was overwritten", c.owner, c.original.Size)
		}
	}
	return nil
}

func (r *guardedRecording) Release() {
	r.Recording.Release()
	r.arena.Release()
}

// cramped tells the device below it that each buffer of a certain size is half as long.
type cramped struct {
	guarded
	bytes int
}

func (d cramped) Record(commands []backend.Command) (backend.Recording, error) {
	for _, command := range commands {
		dispatch, _ := command.(backend.Dispatch)
		for slot, span := range dispatch.Buffers {
			if span.Size == d.bytes {
				dispatch.Buffers[slot].Size /= 2
			}
		}
	}
	return d.guarded.Record(commands)
}

func TestGuardsCatchAnOverrun(t *testing.T) {
	var g node.Graph
	filled, err := lower.Add(&g, &node.Node{Op: op.FillValueConstant{}, Declared: []node.Type{{Elem: tensor.Float32, Shape: sym.Consts(96)}}})
	if err != nil {
		t.Fatal(err)
	}
	g.AddOutputs(filled...)
	processor, err := cpu.Driver{}.Open(0, backend.Options{})
	if err != nil {
		t.Fatal(err)
	}
	device := exec.NewDevice(cramped{guarded{processor}, 384})
	program, err := exec.CompileFixed(device, &g, exec.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if err := program.RunOnHost(t.Context(), nil, [][]byte{make([]byte, 384)}); err == nil || !strings.Contains(err.Error(), "guard") {
		t.Errorf("a kernel that wrote past its buffer gave the error %v", err)
	}
	program.Close()
	if err := errors.Join(device.Close(), processor.Close()); err != nil {
		t.Error(err)
	}
}
