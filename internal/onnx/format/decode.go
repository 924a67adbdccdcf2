package format

import (
	"cmp"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers in this file and in tensor.go are those of onnx.proto.

func (d *decoder) model(message []byte) *Model {
	m := &Model{Opsets: map[string]int{}, files: d.files}
	for id, f := range d.fields(message) {
		switch id {
		case 7:
			m.Graph = d.graph(f.bytes)
		case 8:
			d.opset(m.Opsets, f.bytes)
		case 25:
			m.Functions = append(m.Functions, d.function(f.bytes))
		}
	}
	for _, fn := range m.Functions {
		for name, version := range m.Opsets {
			fn.Opsets[name] = cmp.Or(fn.Opsets[name], version)
		}
	}
	if m.Graph == nil || len(m.Graph.Outputs) == 0 {
		d.fail("it holds no graph with outputs: it is truncated, or no ONNX model")
	} else if len(m.Opsets) == 0 {
		d.fail("it names no operator set: it is truncated, or older than ONNX 1.0")
	} else {
		m.Graph.unzip()
	}
	return m
}

func domain(f field) string {
	if f.text() == "ai.onnx" {
		return ""
	}
	return f.text()
}

func (d *decoder) opset(into map[string]int, message []byte) {
	name, version := "", 0
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			name = domain(f)
		case 2:
			version = f.int()
		}
	}
	into[name] = max(into[name], version)
}

func (d *decoder) graph(message []byte) *Graph {
	if d.depth++; d.depth > maxNesting {
		d.fail("its graphs nest more than %d deep", maxNesting)
	}
	g := &Graph{}
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			g.Nodes = append(g.Nodes, d.node(f.bytes))
		case 5:
			g.Initializers = append(g.Initializers, d.tensor(f.bytes))
		case 15:
			g.Initializers = append(g.Initializers, d.sparseTensor(f.bytes))
		case 11:
			g.Inputs = append(g.Inputs, d.port(f.bytes))
		case 12:
			g.Outputs = append(g.Outputs, d.port(f.bytes))
		}
	}
	d.depth--
	return g
}

func (d *decoder) function(message []byte) *Function {
	fn := &Function{Opsets: map[string]int{}}
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			fn.Name = f.text()
		case 4:
			fn.Inputs = append(fn.Inputs, f.text())
		case 5:
			fn.Outputs = append(fn.Outputs, f.text())
		case 7:
			fn.Nodes = append(fn.Nodes, d.node(f.bytes))
		case 9:
			d.opset(fn.Opsets, f.bytes)
		case 10:
			fn.Domain = domain(f)
		case 11:
			fn.Defaults = append(fn.Defaults, d.attribute(f.bytes))
		case 13:
			fn.Overload = f.text()
		}
	}
	return fn
}

func (d *decoder) node(message []byte) *Node {
	n := &Node{}
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			n.Inputs = append(n.Inputs, f.text())
		case 2:
			n.Outputs = append(n.Outputs, f.text())
		case 3:
			n.Name = f.text()
		case 4:
			n.Operator = f.text()
		case 5:
			n.Attributes = append(n.Attributes, d.attribute(f.bytes))
		case 7:
			n.Domain = domain(f)
		case 8:
			n.Overload = f.text()
		}
	}
	return n
}

func (d *decoder) attribute(message []byte) *Attribute {
	const floatKind, intKind, textKind = 1, 2, 3
	a, kind := &Attribute{}, 0
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			a.Name = f.text()
		case 2, 7:
			for item := range d.numbers(f, protowire.Fixed32Type) {
				a.Floats = append(a.Floats, math.Float32frombits(uint32(item.number)))
			}
		case 3, 8:
			a.Ints = d.appendInts(a.Ints, f)
		case 4, 9:
			a.Texts = append(a.Texts, f.text())
		case 5:
			a.Tensor = d.tensor(f.bytes)
		case 6:
			a.Graph = d.graph(f.bytes)
		case 20:
			kind = f.int()
		case 21:
			a.Reference = f.text()
		case 22:
			a.Tensor = d.sparseTensor(f.bytes)
		}
	}
	// Writers that follow proto3 leave a zero value out.
	switch {
	case kind == floatKind && a.Floats == nil:
		a.Floats = []float32{0}
	case kind == intKind && a.Ints == nil:
		a.Ints = []int{0}
	case kind == textKind && a.Texts == nil:
		a.Texts = []string{""}
	}
	return a
}

func (d *decoder) port(message []byte) Port {
	var p Port
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			p.Name = f.text()
		case 2:
			d.portType(&p, f.bytes)
		}
	}
	return p
}

func (d *decoder) portType(p *Port, message []byte) {
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			d.tensorType(p, f.bytes)
		case 4:
			if p.Sequence {
				p.Foreign = "nested sequence"
				return
			}
			p.Sequence = true
			for _, inner := range d.fields(f.bytes) {
				d.portType(p, inner.bytes)
			}
		case 5:
			p.Foreign = "map"
			if p.Sequence {
				p.Foreign = sequenceOfMaps
			}
		case 8:
			p.Foreign = "sparse tensor"
		case 9:
			if p.Optional || p.Sequence {
				p.Foreign = "nested optional"
				return
			}
			p.Optional = true
			for _, inner := range d.fields(f.bytes) {
				d.portType(p, inner.bytes)
			}
		}
	}
}

func (d *decoder) tensorType(p *Port, message []byte) {
	for id, f := range d.fields(message) {
		switch {
		case id == 1 && f.number != 0:
			p.Elem, p.Foreign = ElementType(f.int())
		case id == 2:
			p.Dims = []Dim{}
			for _, dim := range d.fields(f.bytes) {
				p.Dims = append(p.Dims, d.dim(dim.bytes))
			}
		}
	}
}

func (d *decoder) dim(message []byte) Dim {
	dim := Dim{Size: -1}
	for id, f := range d.fields(message) {
		switch id {
		case 1:
			dim.Size = max(f.int(), -1)
		case 2:
			dim.Name = f.text()
		}
	}
	return dim
}
