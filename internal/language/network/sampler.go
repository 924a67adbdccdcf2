package network

import (
	"context"
	"errors"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/compiler/loop"
	"github.com/weft/weft/internal/compiler/lower"
	"github.com/weft/weft/tensor"
)

// Sampling says how each token is chosen. The zero value takes the likeliest. Package text describes the fields.
type Sampling struct {
	Temperature, TopP, MinP float64
	TopK                    int
	RepetitionPenalty       float64
	PresencePenalty         float64
	FrequencyPenalty        float64
}

// Penalises reports whether the tokens so far change the logits.
func (s Sampling) Penalises() bool {
	return s.RepetitionPenalty != 0 && s.RepetitionPenalty != 1 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0
}

func (s Sampling) hasTopK() bool { return s.Temperature > 0 && s.TopK > 0 }
func (s Sampling) hasTopP() bool { return s.Temperature > 0 && s.TopP > 0 && s.TopP < 1 }

// Draw is the choice of one token. It depends on nothing but its fields and its logits.
type Draw struct {
	Sampling
	Random uint64
	// Seen has each token of the prompt and the answer once. Only penalties need it.
	Seen []Seen
}

// Seen is a token, and how often the answer has it.
type Seen struct{ ID, Count int32 }

// sampler chooses tokens on a device. It compiles a program for each set of stages when that is first needed.
type sampler struct {
	device   *weft.Device
	programs map[samplingStages]*graph.Program
}

// choose returns a token, or NoToken, for each row of logits.
func (s *sampler) choose(ctx context.Context, logits *tensor.Tensor, draws []Draw) ([]int32, error) {
	stages := samplingStages{vocabulary: logits.Shape()[1], digitBits: gpuDigitBits}
	if s.device.Adapter().Backend == "cpu" {
		stages.digitBits = cpuDigitBits
	}
	for _, d := range draws {
		stages.penalties = stages.penalties || d.Penalises()
		stages.topK = stages.topK || d.hasTopK()
		stages.topP = stages.topP || d.hasTopP()
	}
	program, err := s.program(stages)
	if err != nil {
		return nil, err
	}
	table, err := packDraws(draws)
	if err != nil {
		return nil, err
	}
	chosen, err := program.Run(ctx, logits, table)
	if err != nil {
		return nil, err
	}
	return tensor.Values[int32](chosen[0])
}

func (s *sampler) program(stages samplingStages) (*graph.Program, error) {
	if program := s.programs[stages]; program != nil {
		return program, nil
	}
	g := graph.New(s.device)
	input := func(name string, t tensor.DType, columns int) graph.Expr {
		desc := tensor.Describe(t, tensor.Dynamic, columns)
		desc.Symbols = []string{"rows", ""}
		return g.Input(name, desc)
	}
	logits := input("logits", tensor.Float32, stages.vocabulary)
	draws := input("draws", tensor.Uint32, tensor.Dynamic)
	rule := func(c *lower.Context) []*loop.Tensor {
		return []*loop.Tensor{stages.sample(c, c.Input(0, "Logits"), drawTable{c.Input(1, "Draws")})}
	}
	program, err := g.Compile(g.Apply(lower.Internal{Op: lower.Formula{Name: "sample", Rule: rule}}, logits, draws))
	if err != nil {
		return nil, err
	}
	if s.programs == nil {
		s.programs = map[samplingStages]*graph.Program{}
	}
	s.programs[stages] = program
	return program, nil
}

// packDraws returns a drawTable.
func packDraws(draws []Draw) (*tensor.Tensor, error) {
	// While the table keeps its width, the same recording serves each step.
	room := 1
	for _, d := range draws {
		for room < len(d.Seen) {
			room *= 2
		}
	}
	width := seenAt + 2*room
	table := make([]uint32, 0, len(draws)*width)
	for _, d := range draws {
		table = append(table, d.settings()...)
		for _, seen := range d.Seen {
			table = append(table, uint32(seen.ID), uint32(seen.Count))
		}
		for range room - len(d.Seen) {
			table = append(table, math.MaxUint32, 0)
		}
	}
	return tensor.FromSlice(table, len(draws), width)
}

// settings returns the start of the draw's row of a drawTable.
func (d Draw) settings() []uint32 {
	const hottest = 1e30 // so that the noise stays finite
	floats := [randomAt]float64{
		temperatureAt: min(d.Temperature, hottest), topKAt: math.Inf(1), topPAt: math.Inf(1), minPAt: d.MinP,
		repetitionAt: 1, presenceAt: d.PresencePenalty, frequencyAt: d.FrequencyPenalty,
	}
	if d.hasTopK() {
		floats[topKAt] = float64(d.TopK)
	}
	if d.hasTopP() {
		floats[topPAt] = d.TopP
	}
	if d.RepetitionPenalty != 0 {
		floats[repetitionAt] = max(d.RepetitionPenalty, math.SmallestNonzeroFloat32)
	}
	var words []uint32
	for _, x := range floats {
		words = append(words, math.Float32bits(float32(x)))
	}
	return append(words, uint32(d.Random), uint32(d.Random>>32))
}

func (s *sampler) close() (err error) {
	for _, program := range s.programs {
		err = errors.Join(err, program.Close())
	}
	return err
}
