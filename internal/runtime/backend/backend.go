// Package backend is the interface between weft and one kind of hardware. A
// back end runs kernel IR and knows no operator.
package backend

import (
	"context"
	"errors"
	"time"

	"github.com/weft/weft/internal/ir"
)

// Errors that callers tell apart. Back ends wrap them with the particulars.
var (
	ErrOutOfMemory = errors.New("out of device memory")
	ErrDeviceLost  = errors.New("device lost")
	ErrUnsupported = errors.New("not supported")
)

// Driver finds and opens the adapters of one back end.
type Driver interface {
	// Name is the back end's name on the command line, such as "cuda".
	Name() string
	// Adapters lists at least one adapter, or else says why there is none.
	Adapters() ([]Adapter, error)
	Open(index int, options Options) (Device, error)
}

// Kind is a class of adapter.
type Kind uint8

// The kinds of adapter. Software is a GPU interface that runs on the processor.
const (
	Processor Kind = iota
	Integrated
	Discrete
	Virtual
	Software
)

// Adapter describes hardware that can be opened.
type Adapter struct {
	Name        string
	Driver      string // its driver's name and version, for people; may be empty
	Kind        Kind
	MemoryBytes int64 // 0 if it has no memory of its own
	// MaxAllocation is the most bytes that one allocation can have, or 0 if only the memory's size limits it.
	MaxAllocation int
	Caps          ir.Capabilities
	Vendor        uint32   // its PCI vendor ID, or 0
	UUID          [16]byte // the same through every driver of one card; zero if unknown

	Model uint32 // its PCI device ID, or 0
	// OverVulkan says that the back end reaches it through a translation to Vulkan.
	OverVulkan bool
}

// The PCI vendor IDs of two makers.
const (
	NVIDIA = 0x10de
	AMD    = 0x1002
)

// ThreadRegisters is for Capabilities, where no driver tells it. Intel's GPUs have 128 at their
// least subgroup size, as Apple's do, and that serves for unknown makers too.
func (a Adapter) ThreadRegisters() int {
	if a.Vendor == NVIDIA || a.Vendor == AMD || a.Vendor == 0 || a.Kind == Software {
		return 0
	}
	return 128
}

// Options are the choices made when a device is opened.
type Options struct {
	Threads int     // workers on the processor; 0 for as many as can run at once
	Debug   bool    // turn on the driver's own validation
	Native  uintptr // the caller's own context to work in, or 0
	// NativeQueue is the caller's own queue of that context, or 0.
	NativeQueue uintptr
}

// Device is an opened adapter. All methods of a device and of what it makes are
// safe for concurrent use, from any OS thread. Callers release every object once,
// before the device, and do not use it afterwards; a back end keeps it alive
// for work that a cancelled Run left behind.
type Device interface {
	Adapter() Adapter
	// Allocate returns bytes of undefined contents, aligned to 256. bytes may be 0.
	Allocate(bytes int, place Place) (Memory, error)
	// Write and Read copy between the host and any memory, and wait for the copy.
	Write(to Span, from []byte) error
	Read(to []byte, from Span) error
	// Load compiles kernels, in parallel where that helps.
	Load(kernels []*ir.Kernel) ([]Kernel, error)
	// Record prepares commands to be run many times. Each sees all that earlier ones wrote.
	Record(commands []Command) (Recording, error)
	// FreeBytes returns how much device memory is left, or 0 if that is unknown.
	FreeBytes() (int64, error)
	// Native returns the driver's own handle (CUcontext, VkDevice, ID3D12Device), or 0.
	Native() uintptr
	// Lost returns nil while the device is healthy, then an error that wraps ErrDeviceLost.
	Lost() error
	Close() error
}

// HostDevice is a Device whose kernels can work on the Go heap without a copy.
type HostDevice interface {
	Device
	// Wrap returns data as memory that keeps it alive.
	Wrap(data []byte) Memory
}

// Checking is a Device that acts on the remarks in a kernel (ir.Remark), and reports the faults that it finds.
type Checking interface {
	Device
	Checks()
}

// IsChecking reports whether d, or the device that it wraps, is a Checking one.
func IsChecking(d Device) bool {
	_, ok := Unwrap(d).(Checking)
	return ok
}

// Place says who reaches a memory quickly. Kernels can use all three.
type Place uint8

// The places of memory.
const (
	OnDevice Place = iota
	OnHost         // mappable, and kept in host memory
	OnBoth         // mappable, and in device memory where the hardware allows
)

// Memory is one allocation.
type Memory interface {
	Size() int
	// Bytes returns the coherent mapping, or nil if the host cannot reach the memory.
	Bytes() []byte
	Release()
}

// Span is a part of a memory. A span bound to a kernel starts at a multiple of 16 bytes.
type Span struct {
	Memory       Memory
	Offset, Size int
}

// Whole returns all of m.
func Whole(m Memory) Span { return Span{Memory: m, Size: m.Size()} }

// Slice returns size bytes of s from offset.
func (s Span) Slice(offset, size int) Span { return Span{s.Memory, s.Offset + offset, size} }

// Overlaps reports whether two spans share a byte.
func (s Span) Overlaps(other Span) bool {
	return s.Memory == other.Memory && max(s.Offset, other.Offset) < min(s.Offset+s.Size, other.Offset+other.Size)
}

// Kernel is loaded code.
type Kernel interface {
	// Code returns what the target made of the kernel, as text for people. It
	// may be called at any time, even during or after Release.
	Code() string
	Release()
}

// Command is a Dispatch, a Copy or a Timestamp.
type Command interface{ command() }

// Dispatch runs a kernel. It does nothing if any count is 0.
type Dispatch struct {
	Kernel  Kernel
	Buffers []Span
	// Groups counts groups along each axis. For a Range kernel Groups[0] counts
	// the work items and the others are 1.
	Groups [3]int
	// ItemCost is roughly the processor cycles that one work item of a Range
	// kernel takes. It decides how finely the items are shared out. For a Threads
	// kernel it is the instructions of all a group's threads, or 0 if they are unknown.
	ItemCost int
	// Push holds the push constants of a kernel from LoadModule.
	Push []byte
	// MayOvertake hints that neighbouring dispatches which have it are worth running side by side,
	// where none writes a span that another binds.
	MayOvertake bool
}

// Copy copies From.Size bytes between spans that do not overlap.
type Copy struct{ To, From Span }

// Timestamp notes when the commands before it have finished.
type Timestamp struct{}

func (Dispatch) command()  {}
func (Copy) command()      {}
func (Timestamp) command() {}

// Recording is a list of commands ready to run, by one caller at a time.
type Recording interface {
	// Run submits the commands and waits for them, or for ctx to end.
	Run(ctx context.Context) error
	// Timestamps returns the last run's timestamps, counted from its first one.
	Timestamps() ([]time.Duration, error)
	Release()
}

// Revisable is a Recording that is cheaper to change than to make anew.
type Revisable interface {
	Recording
	// Revise makes it run other commands, which dispatch the same kernels in the
	// same order. Memory that the old ones named may have been released. After an
	// error the recording can only be released.
	Revise(commands []Command) error
}
