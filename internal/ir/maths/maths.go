// Package maths writes the elementary functions in kernel IR, once for every
// target. All of them follow C at infinities, NaN and signed zeros. The float32
// forms use neither float64 nor 64-bit integers.
//
// Sampled over the whole range of float32 and float64, results are at most this
// many units in the last place from the correctly rounded ones:
//
//	0  FMod
//	1  Exp, SoftmaxExp, Exp2, Log, Log1p, Pow, Cosh, Erf, Rsqrt
//	2  Expm1, Log2, Sin, Cos, Asin, Acos, Atan, Atan2, Sinh, Tanh, Asinh, Acosh, Atanh, Sigmoid
//	4  Tan
//
// On a target with estimates, the error of its estimates adds to those of
// float32 Exp, Exp2, Tanh, Sigmoid, Erf and Rsqrt, and a subnormal result of Exp
// or Exp2 may be zero. One of Sigmoid may be zero on any target.
package maths

import (
	"math"

	"github.com/weft/weft/internal/ir"
)

// Func names a function.
type Func string

// The functions. Pow, Atan2 (y, x) and FMod take two arguments, the others one.
const (
	Exp     Func = "exp"
	Exp2    Func = "exp2"
	Expm1   Func = "expm1"
	Log     Func = "log"
	Log2    Func = "log2"
	Log1p   Func = "log1p"
	Pow     Func = "pow"
	Sin     Func = "sin"
	Cos     Func = "cos"
	Tan     Func = "tan"
	Asin    Func = "asin"
	Acos    Func = "acos"
	Atan    Func = "atan"
	Atan2   Func = "atan2"
	Sinh    Func = "sinh"
	Cosh    Func = "cosh"
	Tanh    Func = "tanh"
	Asinh   Func = "asinh"
	Acosh   Func = "acosh"
	Atanh   Func = "atanh"
	Erf     Func = "erf"
	Sigmoid Func = "sigmoid"
	Rsqrt   Func = "rsqrt"
	FMod    Func = "fmod" // C's fmod: exact, with the sign of the dividend
	// SoftmaxExp is Exp for an argument that is at most 0, or NaN. A result below twice the least normal number may be 0.
	SoftmaxExp Func = "exp.softmax"
)

var unary = map[Func]struct {
	build func(*calculator, value) value
	eval  func(float64) float64
}{
	Exp:        {(*calculator).exp, math.Exp},
	SoftmaxExp: {(*calculator).softmaxExp, math.Exp},
	Exp2:       {(*calculator).exp2, math.Exp2},
	Expm1:      {(*calculator).expm1, math.Expm1},
	Log:        {(*calculator).log, math.Log},
	Log2:       {(*calculator).log2, math.Log2},
	Log1p:      {(*calculator).log1p, math.Log1p},
	Sin:        {(*calculator).sin, math.Sin},
	Cos:        {(*calculator).cos, math.Cos},
	Tan:        {(*calculator).tan, math.Tan},
	Asin:       {(*calculator).asin, math.Asin},
	Acos:       {(*calculator).acos, math.Acos},
	Atan:       {(*calculator).atan, math.Atan},
	Sinh:       {(*calculator).sinh, math.Sinh},
	Cosh:       {(*calculator).cosh, math.Cosh},
	Tanh:       {(*calculator).tanh, math.Tanh},
	Asinh:      {(*calculator).asinh, math.Asinh},
	Acosh:      {(*calculator).acosh, math.Acosh},
	Atanh:      {(*calculator).atanh, math.Atanh},
	Erf:        {(*calculator).erf, math.Erf},
	Sigmoid:    {(*calculator).sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }},
	Rsqrt:      {(*calculator).rsqrt, func(x float64) float64 { return 1 / math.Sqrt(x) }},
}

var binary = map[Func]struct {
	build func(*calculator, value, value) value
	eval  func(float64, float64) float64
}{
	Pow:   {(*calculator).pow, math.Pow},
	Atan2: {(*calculator).atan2, math.Atan2},
	FMod:  {(*calculator).fmod, math.Mod},
}

// Call builds f of float32 or float64 values. A scalar argument is spread over the lanes of the other.
func Call(b *ir.Builder, f Func, args ...*ir.Value) *ir.Value {
	t := args[0].Type
	if len(args) == 1 {
		return unary[f].build(newCalculator(b, t), args[0])
	}
	t.Lanes = max(t.Lanes, args[1].Type.Lanes)
	return binary[f].build(newCalculator(b, t), b.Splat(args[0], t.Lanes), b.Splat(args[1], t.Lanes))
}

// Eval computes f on the host, with package math.
func Eval(f Func, args ...float64) float64 {
	if len(args) == 1 {
		return unary[f].eval(args[0])
	}
	return binary[f].eval(args[0], args[1])
}
