// Package weft opens devices, and holds the explicit layer that runs operators on them.
//
// Most programs need only [Open], and then package onnx to run a model or
// package graph to build one.
//
// The explicit layer follows DirectML. Create an [Operator] and compile it, or
// compile a [GraphDesc]; initialise the result once through an [Initializer];
// bind ranges of a [Buffer] in a [BindingTable]; record it into a
// [CommandList]; submit that, and wait on its [Fence]. Sizes are fixed there,
// and the memory is yours.
//
// A device and all that it makes are safe for concurrent use. Misuse gives an
// error and leaves the device usable. An object with a Close method keeps its
// device alive, so they may be closed in any order.
package weft
