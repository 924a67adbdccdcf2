// Package stored keeps a sample of each kind of file that users store, as the first release
// (format version 1) wrote it, and tests that it still opens whole. Never write these files again:
// a new format version adds samples of its own.
//
// The *.weft.* files here are what that release's `weft gen` made of this file and of scale.hlsl.
// The tests of cmd/weft run the operator and shader cases in testdata.
package stored

import "github.com/weft/weft/shader"

type line struct {
	Count        int32
	Slope, Shift float32
}

//weft:kernel 32
func affine(t shader.Thread, l line, x []uint8, y []float32) {
	if t.Global.X < int(l.Count) {
		y[t.Global.X] = l.Slope*float32(x[t.Global.X]) + l.Shift
	}
}
