// Package refused holds what a kernel cannot do. Each comment gives a part of the error for its line.
package refused

import (
	"fmt"
	"unsafe"

	"github.com/weft/weft/shader"
)

var counter int

func factorial(n int) int {
	return n * factorial(n-1) // cannot recurse, as factorial does
}

//weft:kernel 8
func recursion(t shader.Thread, out []int) { out[0] = factorial(3) }

//weft:kernel 8
func global(t shader.Thread, out []int) {
	out[0] = counter // cannot use counter
}

//weft:kernel 8
func foreign(t shader.Thread, out []int) {
	fmt.Println(1) // cannot call fmt.Println
}

//weft:kernel 8
func allocation(t shader.Thread, out []int) {
	out[0] = len(append(out, 1)) // cannot call append
}

//weft:kernel 8
func text(t shader.Thread, name string) {} // cannot use the type string

//weft:kernel 8
func nested(t shader.Thread, rows [][]int) {} // cannot keep a []int in a struct

//weft:kernel 8
func table(t shader.Thread, out []int) {
	out[0] = map[int]int{}[1] // cannot index a map[int]int
}

//weft:kernel 8
func closure(t shader.Thread, out []int) {
	func() {}() // cannot call a function value
}

//weft:kernel 8
func concurrent(t shader.Thread, out []int) {
	go factorial(1) // cannot start a goroutine
}

//weft:kernel 8
func moved(t shader.Thread, a, b []int) {
	a = b // cannot assign to the slice or pointer a
}

//weft:kernel 8
func wide(t shader.Thread, out []int) {
	out[0] = 1 << 40 // overflows int, which has 32 bits
}

//weft:kernel 8
func private(t shader.Thread) {
	var n int32
	shader.AtomicAdd(&n, 1) // cannot use an atomic on its own variable
}

//weft:kernel 8
func absent(t shader.Thread, out []int) {
	if out == nil { // cannot use nil
		return
	}
}

//weft:kernel 8
func window(t shader.Thread, out []int) {
	(*[2]int)(out[2:])[0] = 1 // cannot convert from []int to *[2]int
}

//weft:kernel 8
func punned(t shader.Thread, in []uint32, out []float64) {
	out[0] = float64(*(*float32)(unsafe.Pointer(&in[0]))) // cannot convert from *uint32 to unsafe.Pointer
}

//weft:kernel 8
func bulky(t shader.Thread, out [][1 << 28]uint8) {
	out[0] = out[1] // cannot use all of a [268435456]uint8 at once
}

//weft:kernel 8
func vast(t shader.Thread, out [][1 << 30]uint32) {} // larger than 1 GiB

type inner struct{ n int }

type outer struct {
	first int
	inner
}

func (i inner) get() int { return i.n }

//weft:kernel 8
func promoted(t shader.Thread, in []outer, out []int) {
	out[0] = outer.get(in[0]) // cannot call outer.get
}

//weft:kernel 8
func mistyped(t shader.Thread, out []int) {
	out[0] = missing // undefined: missing
}

var (
	changing = [2]int{1, 2}
	lent     = []int{1, 2}
	computed = [2]int{len(lent), 2}
)

func change() { changing[0]++; clear(lent) }

//weft:kernel 8
func changed(t shader.Thread, out []int) {
	out[0] = changing[0] // cannot use changing, which may be changed at
}

//weft:kernel 8
func borrowed(t shader.Thread, out []int) {
	out[0] = lent[0] // cannot use lent, which may be changed at
}

//weft:kernel 8
func late(t shader.Thread, out []int) {
	out[0] = computed[0] // since len(lent) is no constant
}

//weft:kernel 8
func held(t shader.Thread, both [2]shader.Sampler) {} // cannot keep a github.com/weft/weft/shader.Sampler in a struct

//weft:kernel 8
func generic[T any](t shader.Thread, out []T) {} // no type parameters

type box[T any] struct{ value T }

func (b box[T]) wrap() {
	box[box[T]]{b}.wrap() // cannot recurse, as wrap does
}

//weft:kernel 8
func endless(t shader.Thread, out []int) { box[int]{}.wrap() }

//weft:kernel 8
func threadless(out []int) {} // takes a shader.Thread first
