package importer

import (
	"math"

	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/op"
)

// phase recognises the step of PyTorch's exported atan2 that chooses between +π and -π, when it takes
// the phase of a spectrum. It returns that step with an imaginary part of 0 counted as positive, or nil.
//
// The first and the middle bin of a real signal have no imaginary part. Where they are negative, PyTorch gives the
// phase +π, and vocoders such as Kokoro's have learnt that. The export asks whether the imaginary part is above 0, which
// leaves the answer to a transform's rounding errors, and gives -π for an exact one.
func (c *call) phase(y *value) *value {
	_, choice, ok := madeBy[op.If](y)
	if !ok {
		return nil
	}
	_, compared, ok := madeBy[op.LogicalGreaterThan](choice[0])
	if !ok || !compared[1].is(0) || !isPartOfSpectrum(compared[0]) {
		return nil
	}
	angle := operand[op.Add](choice[1], near(math.Pi))
	_, slope, ok := madeBy[op.Atan](angle)
	if !ok || operand[op.Subtract](choice[2], near(math.Pi)) != angle {
		return nil
	}
	if imaginary, _ := quotient(slope[0]); imaginary != compared[0] {
		return nil
	}
	return c.apply(op.If{}, c.apply(op.LogicalGreaterThanOrEqual{}, compared...), choice[1], choice[2])
}

// isPartOfSpectrum reports whether v is a view of the Fourier transform of a real signal.
func isPartOfSpectrum(v *value) bool {
	for !v.isSpectrum {
		if v.step == nil {
			return false
		}
		switch o := v.step.Op.(type) {
		case lower.Transpose, lower.Reshape, lower.Window:
		case lower.Formula:
			if o.Name != "Slice" {
				return false
			}
		default:
			return false
		}
		v = v.step.inputs[0]
	}
	return true
}
