// Package fuzz holds only tests. They damage model, tensor and case files, and
// require that each is refused with an error or else runs inside its memory.
//
// A test tries a fixed list of damages. To try more, give it -mutations and
// -first, or let Go choose them:
//
//	go test ./internal/test/fuzz -run '^$' -fuzz FuzzModel -fuzztime 10m -fuzzminimizetime 0
//
// Without the last flag, Go spends most of that time shrinking each new input.
//
// WEFT_FUZZ_MODELS names a folder of more models to damage, such as ONNX's node tests.
package fuzz
