package dxbcreader

import (
	"slices"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

// arithmetic computes every component of every output before it writes any, since they may be inputs too.
func (r *reader) arithmetic(in *instruction, form bytecode.Form) {
	results := make([][4]scalar, form.Outputs)
	for which, output := range in.Operands[:form.Outputs] {
		if output.File == bytecode.Null {
			continue
		}
		for i, c := range slices.Collect(components(output)) {
			switch {
			case form.Gives == tensor.Float64 && c%2 == 1:
			case form.Gives == tensor.Float64:
				results[which][c], results[which][c+1] = r.split(r.lane(in, form, which, c/2))
			case form.Takes == tensor.Float64 && i > 1:
				r.malformed("it has two results at most")
			case form.Takes == tensor.Float64:
				results[which][c] = r.toWord(r.lane(in, form, which, i))
			default:
				results[which][c] = r.toWord(r.lane(in, form, which, c))
			}
		}
	}
	for which, words := range results {
		r.write(in.Operands[which], words)
	}
}

func (r *reader) toWord(x scalar) scalar {
	if x.Type == ir.Bool {
		return r.maskOf(x)
	}
	return r.Bitcast(x, word)
}

// lane computes one lane of an output.
func (r *reader) lane(in *instruction, form bytecode.Form, output, lane int) scalar {
	inputs := in.Operands[form.Outputs:]
	var result scalar
	switch in.Opcode {
	case bytecode.Dp2, bytecode.Dp3, bytecode.Dp4:
		result = r.dot(inputs, 2+int(in.Opcode-bytecode.Dp2))
	case bytecode.MovC, bytecode.DMovC, bytecode.SwapC:
		result = r.pick(in.Opcode, form.Takes, inputs, output, lane)
	default:
		x := make([]scalar, len(inputs))
		for i, input := range inputs {
			x[i] = r.readAs(form.Takes, input, lane)
		}
		result = r.compute(in.Opcode, form, output, x)
	}
	if in.Controls&bytecode.Saturate != 0 && form.Gives.IsFloat() {
		result = r.saturate(r.Bitcast(result, form.Gives))
	}
	return result
}

func (r *reader) compute(opcode bytecode.Opcode, form bytecode.Form, output int, x []scalar) scalar {
	if both, ok := twoOutputs[opcode]; ok {
		return both[output](r, x)
	}
	if f, ok := formulas[opcode]; ok {
		return f(r, x)
	}
	switch form.Op {
	case ir.Convert:
		return r.Convert(x[0], form.Gives)
	case ir.And, ir.Or, ir.Xor, ir.Not:
		return r.logic(form.Op, x)
	}
	return r.Op(form.Op, x...)
}

// logic keeps conditions as bools, and makes a choice of a condition's And with a number.
func (r *reader) logic(op ir.Op, x []scalar) scalar {
	conds := make([]scalar, len(x))
	for i := range x {
		conds[i] = r.conditionOf(x[i])
	}
	switch {
	case !slices.Contains(conds, nil):
		return r.Op(op, conds...)
	case op == ir.And && conds[0] != nil:
		return r.Select(conds[0], x[1], r.word(0))
	}
	return r.Op(op, x...)
}

func (r *reader) dot(inputs []operand, n int) scalar {
	x := r.readSome(tensor.Float32, inputs[0], n)
	y := r.readSome(tensor.Float32, inputs[1], n)
	sum := r.Mul(x[0], y[0])
	for i := 1; i < n; i++ {
		sum = r.MultiplyAdd(x[i], y[i], sum)
	}
	return sum
}

// pick is a conditional move, or one output of a conditional swap.
func (r *reader) pick(opcode bytecode.Opcode, t tensor.DType, inputs []operand, output, lane int) scalar {
	if t == tensor.Float32 && inputs[1].Modifier|inputs[2].Modifier == 0 {
		t = word // It moves bits, which are as often an integer's.
	}
	x := r.readAs(t, inputs[1], lane)
	y := r.readAs(t, inputs[2], lane)
	if opcode == bytecode.SwapC && output == 0 {
		x, y = y, x
	}
	return r.Select(r.isSet(r.read(inputs[0], lane)), x, y)
}

// saturate clamps to [0, 1], and takes NaN to 0.
func (r *reader) saturate(x scalar) scalar {
	zero := r.Float(x.Type, 0)
	return r.Select(r.Op(ir.Lt, zero, x), r.Op(ir.Min, x, r.Float(x.Type, 1)), zero)
}
