package nn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/tensor"
)

// Options say how a network is trained.
type Options struct {
	// Optimiser is required.
	Optimiser Optimiser
	// ClipNorm, unless 0, scales the gradients down to where the Euclidean norm of all together is at most this.
	ClipNorm float64
	// Accumulate, if above 1, is how many batches make one update, with the mean of their gradients.
	Accumulate int
	// Frozen, if set, names the weights that stay as they are. They need no gradient, and no state in the optimiser.
	Frozen func(name string) bool
	// NoDecay, if set, names the weights that the optimiser's WeightDecay spares, such as biases.
	NoDecay func(name string) bool
}

func (o Options) validate() error {
	switch {
	case o.Optimiser == nil:
		return fault.Invalidf("Options has no Optimiser; it must be SGD or AdamW")
	case !isFiniteAmount(o.ClipNorm):
		return fault.Invalidf("ClipNorm is %v; it must be finite, and not negative", o.ClipNorm)
	case o.Accumulate < 0:
		return fault.Invalidf("Accumulate is %d; it must not be negative", o.Accumulate)
	}
	return o.Optimiser.validate()
}

// Trainer moves a network's weights, a batch at a time. The loss, its gradients and the optimiser are one program.
type Trainer struct {
	// Profile, if set, is called with each kernel of each step.
	Profile func(weft.KernelRun)

	step       *step
	inputs     int
	update     *graph.Program
	accumulate *graph.Program // nil if every batch makes an update
	isClosed   bool
}

// Trainer compiles the step that lowers loss, which has one element. A network can have one trainer, and takes no more inputs afterwards.
func (n *Network) Trainer(loss graph.Expr, o Options) (*Trainer, error) {
	if err := errors.Join(n.Err(), o.validate()); err != nil {
		return nil, err
	}
	if n.hasTrainer {
		return nil, fault.Invalidf("the network has a trainer already; build another network for another")
	}
	if desc := loss.Desc(); loss.Graph() != n.Graph || slices.ContainsFunc(desc.Sizes, func(size int) bool { return size != 1 }) {
		return nil, fault.Invalidf("the loss is %v; it must be one number that this network computes", loss)
	}
	names := slices.Clone(n.weights)
	if o.Frozen != nil {
		names = slices.DeleteFunc(names, o.Frozen)
	}
	if len(names) == 0 {
		return nil, fault.Invalidf("the network has no weight to train")
	}
	o.Accumulate = max(o.Accumulate, 1)
	s := &step{Network: n, Options: o, names: names, cohortOf: make([]int, len(names))}
	if _, err := s.pending(); err != nil {
		return nil, err
	}
	n.hasTrainer = true
	return s.compile(loss)
}

// step builds a trainer's programs.
type step struct {
	*Network
	Options
	names     []string
	gradients []graph.Expr // for each of names
	outputs   []graph.Expr // but for the optimiser's

	// A cohort is weights that have had equally many updates, and so share the optimiser's numbers. Most trainers have one.
	cohortOf  []int      // for each of names
	leaders   []string   // a weight of each cohort
	schedules graph.Expr // the numbers of each cohort, with room for a cohort for each weight
}

func (s *step) compile(loss graph.Expr) (t *Trainer, err error) {
	t = &Trainer{step: s, inputs: s.InputCount()}
	s.outputs = []graph.Expr{loss}
	for _, name := range slices.Sorted(maps.Keys(s.next)) {
		s.outputs = append(s.outputs, s.exprs[name].Assign(s.next[name]))
	}
	var weights []graph.Expr
	for _, name := range s.names {
		weights = append(weights, s.exprs[name])
	}
	s.gradients = graph.Grad(loss, weights...)
	if s.Accumulate > 1 {
		t.accumulate, err = s.compileAccumulation()
		if err != nil {
			return nil, err
		}
	}
	if s.ClipNorm > 0 {
		s.clip()
	}
	s.schedules = s.Input("schedules", tensor.Describe(tensor.Float32, len(s.names)*s.scheduleLength()))
	err = t.compileUpdate()
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

// stateOf returns some of the optimiser's state for a weight.
func (s *step) stateOf(weight, kind string) graph.Expr {
	return s.state(trainingPrefix+kind+"/"+weight, 0, s.exprs[weight].Desc().Sizes...)
}

// compileAccumulation returns the program that only adds to the sums of gradients. It has the update take their mean, and clear them.
func (s *step) compileAccumulation() (*graph.Program, error) {
	adding := slices.Clone(s.outputs)
	for i, name := range s.names {
		sum := s.stateOf(name, "gradient")
		next := sum.Add(s.gradients[i])
		adding = append(adding, sum.Assign(next))
		s.gradients[i] = next.Scale(1 / float64(s.Accumulate))
		s.outputs = append(s.outputs, sum.Assign(sum.Like(0).BroadcastLike(sum)))
	}
	return s.Compile(adding...)
}

func (s *step) clip() {
	const epsilon = 1e-6 // as in PyTorch
	defer s.Scope("clip")()
	squares := make([]graph.Expr, len(s.gradients))
	for i, gradient := range s.gradients {
		squares[i] = gradient.Mul(gradient).Sum().Reshape(1)
	}
	norm := squares[0].Join(0, squares[1:]...).Sum().Sqrt().Reshape()
	factor := norm.Like(s.ClipNorm).Div(norm.Offset(epsilon)).Min(norm.Like(1))
	for i, gradient := range s.gradients {
		s.gradients[i] = gradient.Mul(factor)
	}
}

func (s *step) scheduleLength() int { return len(s.Optimiser.schedule(0, 1)) }

// compileUpdate compiles the update, unless it has one whose cohorts no other trainer has since split.
func (t *Trainer) compileUpdate() error {
	s := t.step
	cohortOf, leaders := s.splitCohorts()
	if len(leaders) == len(s.leaders) {
		return nil
	}
	program, err := s.Compile(s.optimise(cohortOf, len(leaders))...)
	if err != nil {
		return err
	}
	s.cohortOf = cohortOf
	s.leaders = leaders
	old := t.update
	t.update = program
	if old == nil {
		return nil
	}
	return old.Close()
}

// optimise returns all the outputs of the update.
func (s *step) optimise(cohortOf []int, cohorts int) []graph.Expr {
	defer s.Scope("optimiser")()
	outputs := slices.Clone(s.outputs)
	length := s.scheduleLength()
	numbers := make([]graph.Expr, cohorts*length)
	for i := range numbers {
		numbers[i] = s.schedules.Narrow(0, i, 1).Reshape()
	}
	for i, name := range s.names {
		moved := s.Optimiser.move(update{
			weight:   s.exprs[name],
			gradient: s.gradients[i],
			decays:   s.NoDecay == nil || !s.NoDecay(name),
			schedule: numbers[cohortOf[i]*length:][:length],
			advance: func(kind string, next func(graph.Expr) graph.Expr) graph.Expr {
				state := s.stateOf(name, kind)
				value := next(state)
				outputs = append(outputs, state.Assign(value))
				return value
			},
		})
		outputs = append(outputs, s.exprs[name].Assign(moved))
	}
	return outputs
}

// Step learns from one batch, which is a host or device tensor for each of the network's inputs, and
// returns the loss before the update. rate is the learning rate, and may differ at each call.
//
// A step that fails changes nothing, whether on an id or a label out of range or because its context has ended.
// Training can go on with the next batch, as if that one had never been offered.
func (t *Trainer) Step(ctx context.Context, rate float64, inputs ...*tensor.Tensor) (loss float64, err error) {
	if !isFiniteAmount(rate) {
		return 0, fault.Invalidf("the learning rate is %v; it must be finite, and not negative", rate)
	}
	if t.isClosed {
		return 0, fmt.Errorf("the trainer: %w", weft.ErrClosed)
	}
	if len(inputs) != t.inputs {
		return 0, fault.Invalidf("the step was given %d inputs; the network takes %d", len(inputs), t.inputs)
	}
	pending, err := t.step.pending()
	if err != nil {
		return 0, err
	}
	pending = (pending + 1) % int64(t.step.Accumulate)
	program := t.accumulate
	if pending == 0 {
		if err := t.compileUpdate(); err != nil {
			return 0, err
		}
		program = t.update
		inputs = append(slices.Clip(inputs), t.step.nextSchedules(rate))
	}
	results, err := program.RunWith(ctx, weft.RunOptions{Profile: t.Profile}, inputs...)
	if err != nil {
		return 0, err
	}
	t.step.count(pending)
	losses, err := results[0].Float64s()
	if err != nil {
		return 0, err
	}
	return losses[0], nil
}

// Close frees the trainer, but not its parameters.
func (t *Trainer) Close() error {
	t.isClosed = true
	var errs []error
	for _, program := range []*graph.Program{t.update, t.accumulate} {
		if program != nil {
			errs = append(errs, program.Close())
		}
	}
	return errors.Join(errs...)
}
