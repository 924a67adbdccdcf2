package ir

import (
	"fmt"
	"strconv"
)

func (m Model) String() string {
	if m == Range {
		return "range"
	}
	return "threads"
}

func (s Space) String() string { return [...]string{"global", "shared", "private"}[s] }

// String returns the name that the memory has in a kernel's text, such as "shared0".
func (m *Memory) String() string { return m.Space.String() + strconv.Itoa(m.Index) }

// String returns the kernel as canonical text: two kernels that give the same
// text give the same code. Names are left out, and values are numbered in order.
func (k *Kernel) String() string {
	p := printer{numbers: make([]int32, k.NumValues), text: make([]byte, 0, 40*k.NumValues+128)}
	p.write("kernel ", k.Model.String())
	if k.Model == Threads {
		p.text = fmt.Appendf(p.text, " %v", k.GroupSize)
	}
	p.attribute(k.Attr)
	p.write("\n")
	for _, memories := range [][]*Memory{k.Buffers, k.Locals} {
		for _, m := range memories {
			p.write(m.String())
			p.number(" bytes=", m.Bytes)
			if m.ReadOnly {
				p.write(" readonly")
			}
			p.write("\n")
		}
	}
	p.block(k.Body, 0)
	return string(p.text)
}

type printer struct {
	text    []byte
	numbers []int32 // by Value.ID; 0 until the value is first printed
	count   int32
}

func (p *printer) write(parts ...string) {
	for _, s := range parts {
		p.text = append(p.text, s...)
	}
}

// number prints a field unless it is zero.
func (p *printer) number(label string, n int) {
	if n != 0 {
		p.text = strconv.AppendInt(append(p.text, label...), int64(n), 10)
	}
}

func (p *printer) indent(depth int) {
	for range depth {
		p.write("  ")
	}
}

func (p *printer) values(values []*Value, withTypes bool) {
	for i, v := range values {
		if i > 0 {
			p.write(", ")
		}
		if p.numbers[v.ID] == 0 {
			p.count++
			p.numbers[v.ID] = p.count
		}
		p.number("%", int(p.numbers[v.ID]))
		if withTypes {
			p.write(" ", v.Type.String())
		}
	}
}

func (p *printer) block(b *Block, depth int) {
	for _, in := range b.Instrs {
		p.indent(depth)
		p.instruction(in, depth)
	}
	if len(b.Yield) > 0 {
		p.indent(depth)
		p.write("yield ")
		p.values(b.Yield, false)
		p.write("\n")
	}
}

func (p *printer) instruction(in *Instr, depth int) {
	if len(in.Results) > 0 {
		p.values(in.Results, true)
		p.write(" = ")
	}
	p.write(string(in.Op))
	if at := in.Access; at.Memory != nil {
		p.write(" ", at.Memory.String(), ":", at.Elem.String())
		p.number(" offset=", at.Offset)
		p.number(" align=", at.Align)
	}
	if len(in.Args) > 0 {
		p.write(" ")
		p.values(in.Args, false)
	}
	if in.Op == Const && len(in.Results) == 1 {
		p.constant(in.Results[0].Type, in.Imm)
	} else {
		p.number(" #", int(in.Imm))
	}
	p.attribute(in.Attr)
	for _, inner := range in.Blocks {
		if len(inner.Params) > 0 {
			p.write(" (")
			p.values(inner.Params, true)
			p.write(")")
		}
		p.write(" {\n")
		p.block(inner, depth+1)
		p.indent(depth)
		p.write("}")
	}
	p.write("\n")
}

func (p *printer) constant(t Type, bits uint64) {
	p.write(" ")
	switch x := FloatOf(t.Elem, bits); {
	case t.Elem.IsSigned():
		p.text = strconv.AppendInt(p.text, IntOf(t.Elem, bits), 10)
	case t.Elem.IsFloat() && t.Elem.Bits() >= 32 && x == x:
		p.text = strconv.AppendFloat(p.text, x, 'g', -1, t.Elem.Bits())
	default:
		p.text = strconv.AppendUint(append(p.text, "0x"...), bits, 16)
	}
}

func (p *printer) attribute(attr any) {
	switch attr := attr.(type) {
	case nil:
	case Op:
		p.write(" ", string(attr))
	default:
		p.text = fmt.Appendf(p.text, " %T(%+v)", attr, attr)
	}
}
