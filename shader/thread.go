package shader

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// XYZ is a position or a count along three axes.
type XYZ struct{ X, Y, Z int }

// Thread says where a kernel written in Go is running. Such a kernel is a
// function whose first parameter is a Thread, marked with the size of its groups:
//
//	//go:generate go run github.com/weft/weft/cmd/weft gen
//
//	//weft:kernel 64
//	func scale(t shader.Thread, values []float32, by float32) {
//		if i := t.Global.X; i < len(values) {
//			values[i] *= by
//		}
//	}
//
// `weft gen` writes newScaleKernel, whose Run takes the other parameters. In a
// kernel int and uint have 32 bits, an index out of range reads zero and writes
// nothing, and an integer divided by zero is zero.
type Thread struct {
	Global XYZ // the position among all threads
	Local  XYZ // the position in the group
	Group  XYZ // the group's position
	Groups XYZ // the counts of groups
	Index  int // Local as one number, in which X changes fastest
}

// ErrNeedsDevice is the error of [Each] for a kernel whose threads work together, or that has textures.
var ErrNeedsDevice = errors.New("a kernel with barriers, shared memory, waves or textures runs only on a device")

// Each calls a kernel as ordinary Go, for one thread after another, so that it can be debugged and tested as such.
func Each(groups, groupSize [3]int, kernel func(Thread)) (err error) {
	if slices.Min(groups[:]) < 0 || slices.Min(groupSize[:]) < 1 {
		return fmt.Errorf("%v groups of %v threads: counts cannot be negative, and a group has at least 1 thread along each axis", groups, groupSize)
	}
	defer func() {
		if cause := recover(); cause == ErrNeedsDevice {
			err = ErrNeedsDevice
		} else if cause != nil {
			panic(cause)
		}
	}()
	position := func(i int, size [3]int) XYZ { return XYZ{i % size[0], i / size[0] % size[1], i / size[0] / size[1]} }
	for group := range groups[0] * groups[1] * groups[2] {
		for index := range groupSize[0] * groupSize[1] * groupSize[2] {
			g, l := position(group, groups), position(index, groupSize)
			global := XYZ{g.X*groupSize[0] + l.X, g.Y*groupSize[1] + l.Y, g.Z*groupSize[2] + l.Z}
			kernel(Thread{global, l, g, XYZ{groups[0], groups[1], groups[2]}, index})
		}
	}
	return nil
}

// Shared returns memory that the threads of a group share, one for each place
// in the kernel that calls it. Unlike a variable, it starts undefined.
func Shared[T any]() *T { panic(ErrNeedsDevice) }

// Barrier waits until all the threads of the group have reached it, and lets each see what the others wrote before it.
func Barrier() { panic(ErrNeedsDevice) }

// Rsqrt returns 1/√x. A GPU estimates it, to about two units in the last place.
func Rsqrt(x float32) float32 { return 1 / float32(math.Sqrt(float64(x))) }

// Integer is the types that atomics work on.
type Integer interface {
	~int32 | ~uint32 | ~int64 | ~uint64
}

// Number is the types that waves combine, and that vectors hold.
type Number interface {
	Integer | ~int | ~uint | ~float32 | ~float64
}

// The atomics change an element of a slice or of shared memory, and return what it
// held. Called as ordinary Go they are not atomic, as Each runs one thread at a time.

func update[T any](p *T, next T) (old T) {
	old, *p = *p, next
	return old
}

// AtomicAdd adds x to *p.
func AtomicAdd[T Integer | ~float32](p *T, x T) (old T) { return update(p, *p+x) }

// AtomicMin lowers *p to x.
func AtomicMin[T Integer](p *T, x T) (old T) { return update(p, min(*p, x)) }

// AtomicMax raises *p to x.
func AtomicMax[T Integer](p *T, x T) (old T) { return update(p, max(*p, x)) }

// AtomicAnd clears the bits of *p that x lacks.
func AtomicAnd[T Integer](p *T, x T) (old T) { return update(p, *p&x) }

// AtomicOr sets the bits of x in *p.
func AtomicOr[T Integer](p *T, x T) (old T) { return update(p, *p|x) }

// AtomicXor flips the bits of x in *p.
func AtomicXor[T Integer](p *T, x T) (old T) { return update(p, *p^x) }

// AtomicSwap stores x in *p.
func AtomicSwap[T Integer](p *T, x T) (old T) { return update(p, x) }

// AtomicCompareAndSwap stores x in *p if that holds expected.
func AtomicCompareAndSwap[T Integer](p *T, expected, x T) (old T) {
	if *p != expected {
		return *p
	}
	return update(p, x)
}

// A wave is a run of up to 32 threads of a group. Only those of them that reach a call together take part in it.

// WaveSize returns the threads in a wave.
func WaveSize() int { panic(ErrNeedsDevice) }

// WaveLane returns the thread's position in its wave.
func WaveLane() int { panic(ErrNeedsDevice) }

// WaveIsFirst reports whether the thread is the first of those that take part.
func WaveIsFirst() bool { panic(ErrNeedsDevice) }

// WaveAny reports whether b holds for any of the threads.
func WaveAny(b bool) bool { panic(ErrNeedsDevice) }

// WaveAll reports whether b holds for all of the threads.
func WaveAll(b bool) bool { panic(ErrNeedsDevice) }

// WaveBallot returns a bit for each lane in which b holds.
func WaveBallot(b bool) uint32 { panic(ErrNeedsDevice) }

// WaveAllEqual reports whether all the threads have the same x.
func WaveAllEqual[T Number](x T) bool { panic(ErrNeedsDevice) }

// WaveReadFirst returns the first thread's x.
func WaveReadFirst[T Number](x T) T { panic(ErrNeedsDevice) }

// WaveRead returns x as the given lane has it.
func WaveRead[T Number](x T, lane int) T { panic(ErrNeedsDevice) }

// WaveSum returns the sum of the threads' x.
func WaveSum[T Number](x T) T { panic(ErrNeedsDevice) }

// WavePrefixSum returns the sum of x over the threads before this one.
func WavePrefixSum[T Number](x T) T { panic(ErrNeedsDevice) }

// WaveProduct returns the product of the threads' x.
func WaveProduct[T Number](x T) T { panic(ErrNeedsDevice) }

// WaveMin returns the least of the threads' x.
func WaveMin[T Number](x T) T { panic(ErrNeedsDevice) }

// WaveMax returns the greatest of the threads' x.
func WaveMax[T Number](x T) T { panic(ErrNeedsDevice) }

// WaveAnd returns the bits that all the threads' x have.
func WaveAnd[T Integer](x T) T { panic(ErrNeedsDevice) }

// WaveOr returns the bits that any thread's x has.
func WaveOr[T Integer](x T) T { panic(ErrNeedsDevice) }

// WaveXor returns the bits that an odd number of the threads' x have.
func WaveXor[T Integer](x T) T { panic(ErrNeedsDevice) }
