package importer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/internal/compiler/sym"
	"github.com/weft/weft/internal/onnx/format"
	"github.com/weft/weft/op"
	"github.com/weft/weft/tensor"
)

// A cached input is the start of a longer buffer, which its output replaces. The
// graph then takes the buffer in the input's place, and gives it in the output's.

// LengthInput names the extra input of a graph with cached inputs: an empty uint8
// tensor of shape [0, length]. No model has the name, which is not valid UTF-8.
const LengthInput = "cached length\xff"

// prefix says that a value is the start of a buffer, along an axis.
type prefix struct {
	buffer *value
	axis   int
	elem   tensor.DType // of the value; the buffer has its BufferType
	input  string       // whose buffer that was at first
}

// BufferType returns the element type of the buffer for a cached input. That of a float8 input holds its codes as
// bytes: kernels write those in place, where they would unpack a float8 tensor and pack it again, whole, at each step.
func BufferType(t tensor.DType) tensor.DType {
	if t.IsMinifloat() && t.Bits() == tensor.Uint8.Bits() {
		return tensor.Uint8
	}
	return t
}

// withCodesAs returns x with the same bits, in a type of the same width. It copies nothing.
func (c *call) withCodesAs(t tensor.DType, x *value) *value {
	if x.Elem == t {
		return x
	}
	return c.formula(func(_ *lower.Context, in []*loop.Tensor) *loop.Tensor {
		return loop.Inline(t, in[0].Shape, func(i []sym.Expr) *loop.Expr { return in[0].At(i...) })
	}, x)
}

// forBuffer returns x as the buffer of p holds it.
func (c *call) forBuffer(p prefix, x *value) *value {
	c.check(x.Elem == p.elem, "the new part is %v; it must be %v", x.Elem, p.elem)
	c.learnSizes(p.buffer, x)
	return c.withCodesAs(p.buffer.Elem, x)
}

// OpenSize stands, in a cached input of the example, for a size such as a head's that the model
// declares by name alone. The importer takes it from what the graph appends to the cache.
const OpenSize = -1

// GrowingAxis returns the axis along which a cached input grows, or -1 if none is symbolic. That is
// the one whose symbol the linked output does not repeat. Where that leaves several, it is the
// last whose name speaks of a length, or else the last but one axis, as in [batch heads length size].
func GrowingAxis(g *format.Graph, port format.Port, o Options) int {
	var axes []int
	for axis, dim := range port.Dims {
		if _, isFixed := o.Sizes[dim.Name]; dim.Size < 0 && !isFixed {
			axes = append(axes, axis)
		}
	}
	if len(axes) == 0 {
		return -1
	}
	prefer := func(suits func(axis int) bool) {
		if slices.ContainsFunc(axes, suits) {
			axes = slices.DeleteFunc(axes, func(axis int) bool { return !suits(axis) })
		}
	}
	next := g.Outputs[slices.IndexFunc(g.Outputs, func(p format.Port) bool { return p.Name == o.Cached[port.Name] })]
	if len(next.Dims) == len(port.Dims) {
		prefer(func(axis int) bool {
			after := next.Dims[axis]
			return after.Size < 0 && (after.Name == "" || after.Name != port.Dims[axis].Name)
		})
	}
	prefer(func(axis int) bool { return lengthName.MatchString(port.Dims[axis].Name) })
	prefer(func(axis int) bool { return axis > 0 })
	prefer(func(axis int) bool { return axis == len(port.Dims)-2 })
	return axes[len(axes)-1]
}

var lengthName = regexp.MustCompile(`(?i)seq|len|time|position|token`)

// openSize returns a cached input's size that the example leaves open: a number once the graph has told it.
func (b *builder) openSize(port format.Port, axis int) sym.Expr {
	name := cmp.Or(port.Dims[axis].Name, fmt.Sprintf("%s[%d]", port.Name, axis))
	if size, ok := b.fixed.found[name]; ok {
		return sym.Const(size)
	}
	b.check(!b.fixed.sizes[name], untoldSize, name)
	v := sym.NewSize(name)
	b.open[v] = true
	b.names[v] = name
	b.result.Sizes[v] = typicalSize
	return v.Expr()
}

const untoldSize = "the cache cannot tell the size %q from the graph; fix it when the model is loaded"

// learnSizes starts the import again with the open sizes of a buffer as those of what is written into it.
func (b *builder) learnSizes(buffer, x *value) {
	found := map[string]int{}
	for axis, size := range buffer.Shape {
		if v := size.Var(); b.open[v] && axis < x.rank() && !b.open[x.Shape[axis].Var()] {
			found[b.names[v]] = b.top.static(x.Shape[axis])[0]
		}
	}
	if len(found) > 0 {
		panic(refinement{found: found})
	}
}

// cached turns an input into the start of a buffer, and returns the graph's new inputs.
func (c *call) cached(input *value, axis int) (start *value, inputs []*value) {
	c.current = c
	defer func() { c.current = nil }()
	if c.capacity == nil {
		c.capacity = sym.NewSize("capacity")
		c.pastLength = input.Shape[axis] // It stands for them all, whatever names the model gives theirs.
		carrier := node.Type{Elem: lengthType, Shape: []sym.Expr{{}, c.pastLength}}
		inputs = append(inputs, &value{Type: carrier, name: LengthInput, home: c.region})
	}
	whole := node.Type{Elem: BufferType(input.Elem), Shape: loop.Replace(input.Shape, axis, c.capacity.Expr())}
	buffer := &value{Type: whole, name: input.name, home: c.region}
	return c.startOf(prefix{buffer, axis, input.Elem, input.name}, c.pastLength), append(inputs, buffer)
}

func (c *call) startOf(p prefix, length sym.Expr) *value {
	start := c.view(p.buffer, loop.Replace(p.buffer.Shape, p.axis, length), func(i []sym.Expr) []sym.Expr { return i })
	start = c.withCodesAs(p.elem, start)
	start.prefix = p
	return start
}

// written returns the start of a buffer up to the end of x, which is written into it at the given place.
func (c *call) written(p prefix, at sym.Expr, x *value) *value {
	x = c.forBuffer(p, x)
	end := at.Add(x.Shape[p.axis])
	p.buffer = c.formula(func(l *lower.Context, in []*loop.Tensor) *loop.Tensor {
		l.SameShape("the new part", in[1].Shape, loop.Replace(in[0].Shape, p.axis, in[1].Shape[p.axis]))
		l.AtMost(end, in[0].Shape[p.axis], "the cache is full")
		return loop.Updated(in[0], in[1].Shape, nil, func(_ *loop.Tensor, i, _ []sym.Expr) []loop.Write {
			return []loop.Write{{Index: loop.Replace(i, p.axis, at.Add(i[p.axis])), Value: in[1].At(i...)}}
		})
	}, p.buffer, x)
	return c.startOf(p, end)
}

// storeAt returns past, lengthened to total if it is shorter, with x written at places [batch, length] of axis 2.
func (c *call) storeAt(past, x, places *value, total sym.Expr) *value {
	scatter, places := lower.Checked(op.ScatterElements{Axis: 2}, ""), c.fill(x.Shape, c.unsqueeze(places, 1, 3))
	if p := past.prefix; p.buffer != nil && p.axis == 2 {
		p.buffer = c.apply(scatter, p.buffer, places, c.forBuffer(p, x))
		c.atMost(total, p.buffer.Shape[2], "the cache is full")
		return c.startOf(p, total)
	}
	none := make([]sym.Expr, 4)
	if extra := c.max(total.Sub(past.Shape[2]), sym.Expr{}); !extra.Is(0) {
		past = c.apply(lower.Pad{Start: none, End: loop.Replace(none, 2, extra)}, past)
	}
	return c.apply(scatter, past, places, x)
}

// replacement is the cached input whose buffer an output takes. Unless that appends, all of it may change.
type replacement struct {
	input   string
	appends bool
}

// replaceCached puts buffers in the place of the outputs that feed cached inputs. It returns what each replaces.
func (c *call) replaceCached(outputs []*value) map[int]replacement {
	replaced := map[int]replacement{}
	for _, in := range c.model.Graph.Inputs {
		name, isCached := c.options.Cached[in.Name]
		if !isCached {
			continue
		}
		slot := slices.IndexFunc(c.model.Graph.Outputs, func(p format.Port) bool { return p.Name == name })
		v, start := outputs[slot], c.values[in.Name].prefix
		c.check(v.rank() == start.buffer.rank(), "output %q is %v, which input %q cannot take", name, v.Type, in.Name)
		appends := v.prefix.buffer != nil && v.prefix.input == start.input // and not to another input's buffer
		if v.prefix.buffer == nil {
			v = c.written(start, sym.Expr{}, v)
		}
		for _, size := range start.buffer.Shape {
			c.check(!c.open[size.Var()], untoldSize, c.names[size.Var()])
		}
		length := v.Shape[start.axis]
		if _, fromInputs := c.unknowns(length); !fromInputs {
			c.refuse(ErrUnsupported, "output %q cannot be cached, as the run computes its length", name)
		} else if len(replaced) > 0 {
			c.agree(length, c.result.cachedLength, "output %q must be as long as the other cached ones", name)
		}
		outputs[slot] = v.prefix.buffer
		replaced[slot] = replacement{in.Name, appends}
		c.result.cachedLength = length
	}
	return replaced
}
