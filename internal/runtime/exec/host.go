package exec

import (
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/compiler/node"
	"github.com/weft/weft/tensor"
)

func (r *run) hostStep(s stage) error {
	inputs := make([]*tensor.Tensor, len(s.step.Inputs))
	for i, v := range s.step.Inputs {
		inputs[i] = r.tensors[v]
	}
	var results []*tensor.Tensor
	var err error
	switch o := s.step.Op.(type) {
	case node.Measure:
		err = r.measure(o, inputs[0])
	case node.If:
		results, err = r.branch(s.regions, inputs)
	case node.Loop:
		results, err = r.loop(s, o, inputs)
	}
	r.owned = append(r.owned, results...)
	if err == nil {
		err = r.accept("result", s.step.Outputs, results)
	}
	if err != nil {
		return fmt.Errorf("node %q: %w", s.step.Name, err)
	}
	return nil
}

// integers reads count integers or bools back from the device.
func integers(x *tensor.Tensor, count int) ([]int64, error) {
	if x.Len() != count {
		return nil, fmt.Errorf("a tensor of sizes %v was given where %d values are needed", x.Shape(), count)
	}
	wide, err := x.Convert(tensor.Int64)
	if err != nil {
		return nil, err
	}
	return tensor.Values[int64](wide)
}

// integer reads one value, or gives absent if there is no tensor.
func integer(x *tensor.Tensor, absent int64) (int64, error) {
	if x == nil {
		return absent, nil
	}
	values, err := integers(x, 1)
	if err != nil {
		return 0, err
	}
	return values[0], nil
}

func (r *run) measure(o node.Measure, x *tensor.Tensor) error {
	values, err := integers(x, len(o.Sizes))
	for i := 0; err == nil && i < len(values); i++ {
		err = r.setSize(o.Sizes[i], int(values[i]))
	}
	return err
}

func (r *run) region(p *Program, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	return p.run(r.ctx, r.sizes, inputs, r.inner)
}

func (r *run) branch(regions []*Program, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	cond, err := integer(inputs[0], 0)
	if err != nil {
		return nil, err
	} else if cond != 0 {
		return r.region(regions[0], inputs[1:])
	}
	return r.region(regions[1], inputs[1:])
}

// loopState is the state of a Loop between its turns.
type loopState struct {
	*run
	body      *Program
	carried   int
	arguments []*tensor.Tensor // of the body
	last      []*tensor.Tensor // the latest turn's results, which the loop owns
	stacks    []stack
}

func (r *run) loop(s stage, o node.Loop, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	turns, err := integer(inputs[0], math.MaxInt64)
	if err != nil {
		return nil, err
	}
	l := &loopState{
		run:       r,
		body:      s.regions[0],
		carried:   o.Carried,
		arguments: slices.Clone(inputs),
		stacks:    make([]stack, len(s.step.Outputs)-o.Carried),
	}
	defer func() { closeAll(l.last) }()
	again, err := integer(inputs[1], 1)
	for turn := int64(0); err == nil && again != 0 && turn < turns; turn++ {
		err = l.takeTurn(turn)
		if err == nil && inputs[1] != nil {
			again, err = integer(l.last[0], 1)
		}
	}
	if err != nil {
		return nil, err
	}
	return l.results(s.step.Outputs[o.Carried:])
}

func (l *loopState) takeTurn(turn int64) (err error) {
	l.arguments[0], l.arguments[1], err = counters(l.body.graph, turn)
	if err != nil {
		return err
	}
	results, err := l.region(l.body, l.arguments)
	if err != nil {
		return err
	}
	closeAll(l.last)
	l.last = results
	copy(l.arguments[2:], results[1:1+l.carried])
	bytes := 0
	for i, x := range results[1+l.carried:] {
		if err := l.stacks[i].push(x); err != nil {
			return err
		}
		bytes += len(l.stacks[i].data)
	}
	return l.device.checkHostResults(bytes)
}

// results hands over the carried values and the stacks. The caller closes them, even after an error.
func (l *loopState) results(stacked []*node.Value) (outputs []*tensor.Tensor, err error) {
	for i, x := range l.arguments[2 : 2+l.carried] {
		if l.last != nil {
			l.last[1+i] = nil
		} else {
			// With no turn they are the loop's inputs, which are not the caller's to close.
			x, err = x.Host()
			if err != nil {
				return outputs, err
			}
		}
		outputs = append(outputs, x)
	}
	for i, s := range l.stacks {
		if s.count == 0 {
			s.shape = l.sizes.OfAll(stacked[i].Shape[1:])
		}
		x, err := tensor.FromBytes(stacked[i].Elem, append([]int{s.count}, s.shape...), s.data)
		if err != nil {
			return outputs, err
		}
		outputs = append(outputs, x)
	}
	return outputs, nil
}

// counters returns the turn number and a true condition, at the ranks that the body declares.
func counters(body *node.Graph, turn int64) (number, cond *tensor.Tensor, err error) {
	ones := func(input int) []int { return slices.Repeat([]int{1}, len(body.Inputs[input].Shape)) }
	number, err = tensor.FromSlice([]int64{turn}, ones(0)...)
	if err == nil {
		cond, err = tensor.FromSlice([]bool{true}, ones(1)...)
	}
	return number, cond, err
}

// stack gathers a value from each turn of a loop.
type stack struct {
	count int
	shape []int
	data  []byte
}

func (s *stack) push(x *tensor.Tensor) error {
	if s.count > 0 && !slices.Equal(s.shape, x.Shape()) {
		return fmt.Errorf("turn %d gives sizes %v to a stacked output; earlier turns gave %v", s.count, x.Shape(), s.shape)
	}
	host, err := x.Host()
	if err != nil {
		return err
	}
	s.count++
	s.shape = x.Shape()
	s.data = append(s.data, host.Bytes()...)
	return nil
}
