package weft

import "github.com/weft/weft/internal/compiler/precision"

// Precision says how exactly the float32 layers of a model or a graph are computed. A 16-bit
// precision halves the memory of their weights, and lets them use a device's 16-bit matrix instructions.
//
// Matrix products, convolutions and attention then take operands of that type, and the activations between
// them are stored in it. Sums, softmax and normalisation stay float32, as do masks, positions and
// coordinates. Inputs and outputs keep their types. docs/precision.md has the rules for each device.
type Precision string

// The precisions. The empty one is Float32Precision.
const (
	// Float32Precision computes in the types that are declared. It is the default.
	Float32Precision = Precision(precision.Float32)
	// TF32Precision changes no type, and lets products and convolutions keep as few as 11 bits of each
	// operand. Only NVIDIA's cards of compute capability 9.0 take that up; others compute as by default.
	TF32Precision = Precision(precision.TF32)
	// Float16Precision keeps 11 bits. Operands beyond 65504 become infinite.
	Float16Precision = Precision(precision.Float16)
	// BFloat16Precision keeps 8 bits, and float32's range.
	BFloat16Precision = Precision(precision.BFloat16)
)
