// Package ptx turns kernel IR of the Threads model into PTX, the text that
// NVIDIA's driver compiles. Each lane of a value becomes a virtual register; the
// driver allocates and schedules them.
package ptx

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/internal/ir"
)

// Arch is a compute capability, such as 86 for 8.6.
type Arch int

// The generations whose instructions differ.
const (
	Pascal Arch = 60 // the oldest supported
	Turing Arch = 75
	Ampere Arch = 80
	Hopper Arch = 90
)

// Target returns the name of the PTX target that serves a, and the oldest version of PTX that has all it needs.
func (a Arch) Target() (name, version string) {
	switch {
	case a == Hopper: // Its matrix instructions exist on no later card.
		return "sm_90a", "8.0"
	case a > Hopper:
		return "sm_90", "8.0"
	case a >= Ampere:
		return "sm_80", "7.1"
	case a >= Turing:
		return "sm_75", "6.5"
	}
	return "sm_60", "6.0"
}

// Overlaps reports whether a kernel compiled for a may be launched before the
// one ahead of it has ended: it waits for that one before it touches a buffer.
func (a Arch) Overlaps() bool { return a >= Hopper }

// Capabilities returns what kernels may use on a card of this architecture.
func (a Arch) Capabilities(multiprocessors, sharedBytes int) ir.Capabilities {
	return ir.Capabilities{
		Model: ir.Threads, Estimates: true, Atomics64: true, Overlap: a.Overlaps(),
		SubgroupSize: 32, MaxGroupThreads: 1024, MaxSharedBytes: sharedBytes,
		MaxGroups: [3]int{1<<31 - 1, 65535, 65535}, Multiprocessors: multiprocessors,
		MaxBuffers: 384, // Parameters have 4 KiB, and tensor maps need some.
		AsyncCopy:  a >= Ampere, WarpMatrix: a >= Ampere, GroupMatrix: a == Hopper,
		RoundsToBytes: a > Ampere,
		Matrices:      a.matrices(), Rates: ir.Rates{MultiplyAdds: a.multiplyAdds()},
	}
}

// matrices returns the matrix instructions, with the dense rates that NVIDIA's white papers give.
func (a Arch) matrices() []ir.MatrixInstruction {
	const blackwell = 100 // the data-centre kind
	switch {
	case a < Ampere:
		return nil
	case a == Hopper: // Here mma.sync has about half of wgmma's rate.
		warp := append(ir.MatrixInstructions(ir.WarpMultiply, 1024, 2048), ir.Float64Instruction(128))
		return append(warp, ir.MatrixInstructions(ir.GroupMultiply, 2048, 4096)...)
	case a == Ampere || a/10*10 == blackwell:
		return append(ir.MatrixInstructions(ir.WarpMultiply, 1024, 2048), ir.Float64Instruction(64))
	}
	return ir.MatrixInstructions(ir.WarpMultiply, 256, 1024) // GeForce's; workstation cards sum floats twice as fast
}

// wgmma multiplies unsigned bytes by signed ones only from this version of PTX, and of CUDA.
const (
	mixedSignsVersion = "8.4"
	mixedSignsDriver  = 12040
)

// ForDriver returns caps without what a driver cannot compile. version is as cuDriverGetVersion gives it.
func ForDriver(caps ir.Capabilities, version int) ir.Capabilities {
	caps.Matrices = slices.DeleteFunc(slices.Clone(caps.Matrices), func(in ir.MatrixInstruction) bool {
		return in.Op == ir.GroupMultiply && in.A != in.B && version < mixedSignsDriver
	})
	return caps
}

// multiplyAdds returns the float32 units of a multiprocessor.
func (a Arch) multiplyAdds() float64 {
	if a == Pascal || a >= 70 && a <= Ampere {
		return 64
	}
	return 128
}

// Program is a compiled kernel. Its parameters are the address of each buffer
// and then each tensor map.
type Program struct {
	Entry       string // the kernel's name in Text
	Text        string
	SharedBytes int // the dynamic shared memory to launch it with
}

// Compile writes k for a card of the given architecture.
func Compile(k *ir.Kernel, arch Arch) (*Program, error) {
	if k.Model != ir.Threads {
		return nil, errors.New("a GPU runs only Threads kernels")
	}
	w := newWriter(k, arch)
	sharedBytes := w.declareMemories()
	w.body()
	if w.err != nil {
		return nil, w.err
	}
	entry := "weft_" + notInNames.ReplaceAllString(k.Name[:min(len(k.Name), 64)], "_")
	return &Program{Entry: entry, Text: w.module(entry), SharedBytes: sharedBytes}, nil
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

func (w *writer) module(entry string) string {
	var text []byte
	printf := func(format string, args ...any) { text = fmt.Appendf(text, format, args...) }
	target, _ := w.arch.Target()
	printf(".version %s\n.target %s\n.address_size 64\n", w.version, target)
	printf(".extern .shared .align %d .b8 shared[];\n\n", swizzleAlignment)

	launch := ir.LaunchOf(w.kernel)
	var params []string
	for i := range w.kernel.Buffers {
		params = append(params, fmt.Sprintf(".param .u64 buffer%d", i))
	}
	for i := range launch.TensorMaps {
		params = append(params, fmt.Sprintf(".param .align 64 .b8 map%d[128]", i))
	}
	size := w.kernel.GroupSize
	printf(".visible .entry %s(%s)\n.reqntid %d, %d, %d\n", entry, strings.Join(params, ", "), size[0], size[1], size[2])
	if launch.Resident > 0 {
		printf(".minnctapersm %d\n", launch.Resident)
	}
	printf("{\n")
	for c, count := range w.registers {
		printf("\t.reg .%s %s<%d>;\n", classes[c].typ, classes[c].prefix, count+1)
	}
	printf("%s\tret;\n}\n", w.text)
	return string(text)
}
