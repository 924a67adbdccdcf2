package importer

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// ml starts the full names of the operators for classical machine learning.
const ml = "ai.onnx.ml."

// These operators prepare a classical model's features.
func init() {
	defineOne(ml+"Scaler", func(c *call) *value {
		x := c.realInput(0)
		if c.has("offset") {
			x = c.sub(x, c.perFeature(c.floatAttribute(x.Elem, "offset"), x))
		}
		if c.has("scale") {
			x = c.mul(x, c.perFeature(c.floatAttribute(x.Elem, "scale"), x))
		}
		return c.cast(x, tensor.Float32)
	})
	defineOne(ml+"Binarizer", func(c *call) *value {
		x := c.realInput(0)
		return c.cast(c.apply(op.LogicalGreaterThan{}, x, scalar(x.Elem, c.float("threshold", 0))), c.in(0).Elem)
	})
	defineOne(ml+"ArrayFeatureExtractor", func(c *call) *value {
		x := c.ranked(0, 1)
		if x.rank() == 1 {
			x = c.unsqueeze(x, 0)
		}
		return c.gather(x, c.flat(c.in(1)), x.rank()-1)
	})
	defineOne(ml+"Imputer", impute)
	defineOne(ml+"Normalizer", normalizeFeatures)
	defineOne(ml+"FeatureVectorizer", vectorizeFeatures)
	defineOne(ml+"OneHotEncoder", encodeOneHot)
	defineOne(ml+"LabelEncoder", encodeLabels)
	// The result stays a tensor. The model's port has the labels.
	defineOne(ml+"ZipMap", func(c *call) *value { return c.asRows(c.in(0)) })
}

// tableOf returns a constant of type t with the given numbers.
func tableOf[N int | float64](t tensor.DType, elements []N, shape ...int) *value {
	width := t.Bytes(1)
	data := make([]byte, 0, len(elements)*width+8)
	for _, x := range elements {
		stored := uint64(int64(x))
		if t.IsFloat() {
			stored = ir.Narrow(t, ir.FloatBits(loop.Widened(t), float64(x)))
		}
		data = binary.LittleEndian.AppendUint64(data, stored)[:len(data)+width]
	}
	return constant("", t, shape, data)
}

func vectorOf[N int | float64](t tensor.DType, elements []N) *value {
	return tableOf(t, elements, len(elements))
}

// reals returns the numbers of an attribute that lists floats or holds a tensor, or else those of name_as_tensor.
func (c *call) reals(name string) []float64 {
	a := cmp.Or(c.attribute(name+"_as_tensor"), c.attribute(name))
	if a == nil || a.Tensor == nil {
		return c.floats(name)
	}
	x, err := a.Tensor.Copy()
	c.check(err == nil, "attribute %s: %v", name, err)
	reals, err := x.Float64s()
	c.check(err == nil, "attribute %s: %v", name, err)
	return reals
}

func (c *call) floatAttribute(t tensor.DType, name string) *value { return vectorOf(t, c.reals(name)) }

// realInput returns an input in the type that these operators compute in: float32, unless it is float64.
func (c *call) realInput(slot int) *value {
	if x := c.in(slot); x.Elem == tensor.Float64 {
		return x
	}
	return c.cast(c.in(slot), tensor.Float32)
}

// asRows returns x as [samples, features]. A vector is one sample.
func (c *call) asRows(x *value) *value {
	c.check(x.rank() > 0, "its input is %v; it must hold rows of features", x.Type)
	return c.flatten(x, min(x.rank()-1, 1))
}

// perFeature returns a vector that has one element, or one for each feature of x.
func (c *call) perFeature(vector, x *value) *value {
	if vector.count().Is(1) {
		return c.reshape(vector)
	}
	c.check(x.rank() > 0, "its input is %v; it must hold rows of features", x.Type)
	c.agree(vector.Shape[0], x.Shape[x.rank()-1], "it has %v numbers for the features of %v", vector.Shape[0], x.Type)
	return vector
}

// withoutStrings refuses a node that has any of the given attributes.
func (c *call) withoutStrings(names ...string) {
	for _, name := range names {
		if a := c.attribute(name); a != nil && len(a.Texts) > 0 {
			c.refuse(ErrUnsupported, "type string, in attribute %s", name)
		}
	}
}

func impute(c *call) *value {
	x := c.in(0)
	fillers := vectorOf(x.Elem, c.ints("imputed_value_int64s"))
	missing := known(x.Elem, nil, loop.Int(x.Elem, int64(c.int("replaced_value_int64", 0))))
	if x.Elem.IsFloat() {
		fillers = c.floatAttribute(x.Elem, "imputed_value_floats")
		missing = scalar(x.Elem, c.float("replaced_value_float", 0))
	}
	isMissing := c.apply(op.LogicalEquals{}, x, missing)
	if number, _ := missing.number(); math.IsNaN(number) {
		isMissing = c.apply(op.IsNaN{}, x)
	}
	return c.apply(op.If{}, isMissing, c.perFeature(fillers, x), x)
}

func normalizeFeatures(c *call) *value {
	x := c.cast(c.ranked(0, 1), tensor.Float32)
	functions := map[string]op.ReduceFunction{"MAX": op.ReduceMax, "L1": op.ReduceL1, "L2": op.ReduceL2}
	norm := c.reduce(functions[c.choice("norm", "MAX", "L1", "L2")], x, x.rank()-1)
	return c.apply(op.If{}, c.apply(op.LogicalEquals{}, norm, scalar(x.Elem, 0)), x, c.div(x, norm))
}

// vectorizeFeatures joins its inputs, each cut or padded to its stated width.
func vectorizeFeatures(c *call) *value {
	widths := c.ints("inputdimensions")
	c.check(len(widths) == len(c.inputs), "inputdimensions is %v; it must have a size for each input", widths)
	parts := make([]*value, len(widths))
	for slot, width := range sym.Consts(widths...) {
		x := c.cast(c.asRows(c.in(slot)), tensor.Float32)
		parts[slot] = c.apply(lower.Pad{Start: make([]sym.Expr, 2), End: []sym.Expr{{}, width.Sub(x.Shape[1])}}, x)
	}
	return c.concat(1, parts...)
}

func encodeOneHot(c *call) *value {
	c.withoutStrings("cats_strings")
	x := c.cast(c.in(0), sizeType)
	categories := vectorOf(sizeType, c.required("cats_int64s").Ints)
	hot := c.cast(c.apply(op.LogicalEquals{}, c.unsqueeze(x, -1), categories), tensor.Float32)
	if c.int("zeros", 1) != 0 {
		return hot
	}
	return c.formula(func(l *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Map(in[0].Type, in[0].Shape, func(i []sym.Expr) *loop.Expr {
			found := in[1].Broadcast(i)
			return loop.Assert(found.Gt(found.Like(0)), in[0].At(i...), l.Fault("a value is none of the categories"))
		})
	}, hot, c.reduce(op.ReduceMax, hot, x.rank()))
}

// listOf returns the one of the attributes prefix_tensor, prefix_floats and prefix_int64s that the node has.
func (c *call) listOf(prefix string) *value {
	c.withoutStrings(prefix + "_strings")
	if c.has(prefix + "_tensor") {
		list := c.tensorAttribute(c.required(prefix + "_tensor"))
		c.check(list.rank() == 1, "attribute %s_tensor is %v; it must be a vector", prefix, list.Type)
		return list
	}
	if c.has(prefix + "_floats") {
		return c.floatAttribute(tensor.Float32, prefix+"_floats")
	}
	return vectorOf(sizeType, c.required(prefix+"_int64s").Ints)
}

// encodeLabels looks each element up by binary search.
func encodeLabels(c *call) *value {
	c.withoutStrings("classes_strings")
	keys, values := c.listOf("keys"), c.listOf("values")
	c.check(keys.Elem == c.in(0).Elem, "its keys are %v, and its input %v", keys.Type, c.in(0).Type)
	c.agree(keys.Shape[0], values.Shape[0], "its keys and values differ in number")
	fallback := known(values.Elem, nil, loop.Int(values.Elem, int64(c.int("default_int64", -1))))
	if c.has("default_tensor") {
		fallback = c.cast(c.reshape(c.tensorAttribute(c.required("default_tensor"))), values.Elem)
	} else if values.Elem.IsFloat() {
		fallback = scalar(values.Elem, c.float("default_float", float32(math.Copysign(0, -1))))
	}

	// The sort is stable and puts NaN first, and the search finds the last of equal keys.
	literals := keys.elements()
	order := loop.RowMajor(len(literals))
	slices.SortStableFunc(order, func(a, b int) int { return compareLiterals(literals[a], literals[b]) })
	sorted := func(list *value) *value { return c.gather(list, vectorOf(sizeType, order), 0) }
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		x, keys, values, fallback := in[0], in[1], in[2], in[3]
		return loop.Map(values.Type, x.Shape, func(i []sym.Expr) *loop.Expr {
			wanted := x.At(i...)
			at := loop.ClampedIndex(lastAtMost(keys, len(order), wanted), keys.Shape[0])
			key := keys.At(at)
			isFound := key.Eq(wanted).Or(key.Ne(key).And(wanted.Ne(wanted)))
			return loop.Select(isFound, values.At(at), fallback.At())
		})
	}, c.in(0), sorted(keys), sorted(values), fallback)
}

func compareLiterals(a, b *loop.Expr) int {
	if a.Type.IsFloat() {
		return cmp.Compare(floatOf(a), floatOf(b))
	}
	return cmp.Compare(int64(a.Convert(tensor.Int64).Bits), int64(b.Convert(tensor.Int64).Bits))
}

// lastAtMost returns the position of the last of count sorted keys that is NaN or at most x, or else 0.
func lastAtMost(keys *loop.Tensor, count int, x *loop.Expr) *loop.Expr {
	at := loop.Int(tensor.Int32, 0)
	for step := 1 << bits.Len(uint(count)) / 2; step > 0; step /= 2 {
		next := at.Plus(float64(step)).Min(at.Like(float64(count - 1)))
		key := keys.At(loop.AsIndex(next, keys.Shape[0]))
		at = loop.Select(key.Le(x).Or(key.Ne(key)), next, at)
	}
	return at
}
