package network

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weft/weft/graph"
	"github.com/weft/weft/tensor"
)

// ropeConfig describes rotary position embeddings (RoPE), for all layers or for each kind.
type ropeConfig struct {
	Type         string  `json:"rope_type"`
	EarlyType    string  `json:"type"`
	Theta        float64 `json:"rope_theta"`
	RotatedShare float64 `json:"partial_rotary_factor"`

	// These stretch the positions that the model was first trained on over a longer context.
	Factor         float64 `json:"factor"`
	LowFactor      float64 `json:"low_freq_factor"`
	HighFactor     float64 `json:"high_freq_factor"`
	FirstPositions float64 `json:"original_max_position_embeddings"`

	Global *ropeConfig `json:"full_attention"`
	Local  *ropeConfig `json:"sliding_attention"`
}

const (
	usualTheta = 10_000
	// ropeDivisors is the layer in which a GGUF file has Llama 3's stretching worked out, for each frequency.
	ropeDivisors = "rope_divisors"
)

// rope returns the settings for a kind of layer. theta serves where the file has the early form, which gives it apart.
func (c *Config) rope(isLocal bool, theta float64) ropeConfig {
	r := valueOr(cmp.Or(c.RopeScaling, c.RopeParameters), ropeConfig{})
	if isLocal {
		r = valueOr(r.Local, r)
	} else {
		r = valueOr(r.Global, r)
	}
	r.Type = cmp.Or(r.Type, r.EarlyType, "default")
	r.Theta = cmp.Or(r.Theta, theta)
	r.RotatedShare = cmp.Or(r.RotatedShare, c.RotatedShare, 1)
	return r
}

// frequencies returns the angle by which each pair of a head's features turns from one position to the next.
func (r ropeConfig) frequencies(headSize int) ([]float32, error) {
	switch {
	case r.RotatedShare != 1:
		return nil, unsupported("the partial_rotary_factor %v", r.RotatedShare)
	case r.Type != "default" && r.Type != "linear" && r.Type != "llama3":
		return nil, unsupported("the rope_type %q", r.Type)
	case r.Theta <= 0 || r.Type != "default" && r.Factor <= 0,
		r.Type == "llama3" && (r.HighFactor <= r.LowFactor || r.FirstPositions <= 0):
		return nil, fmt.Errorf("the theta or the factors of the rope_type %q are missing or wrong", r.Type)
	}
	frequencies := make([]float32, headSize/2)
	for i := range frequencies {
		frequency := float64(1 / float32(math.Pow(r.Theta, float64(2*i)/float64(headSize))))
		switch r.Type {
		case "linear":
			frequency /= r.Factor
		case "llama3":
			// Pairs that turned many times within the first context keep their speed, and those that hardly did are slowed.
			turns := r.FirstPositions * frequency / (2 * math.Pi)
			kept := min(max((turns-r.LowFactor)/(r.HighFactor-r.LowFactor), 0), 1)
			frequency *= kept + (1-kept)/r.Factor
		}
		frequencies[i] = float32(frequency)
	}
	return frequencies, nil
}

// rotary returns the cosines and sines by which the pairs of a head turn at some positions, as [positions..., 2, pairs].
func (b *builder) rotary(r ropeConfig, positions graph.Expr, headSize int) graph.Expr {
	if headSize < 1 || headSize%2 != 0 {
		return b.fail(fmt.Errorf("the heads have size %d; it must be positive and even", headSize))
	}
	frequencies, err := r.frequencies(headSize)
	if err != nil {
		return b.fail(err)
	}
	speeds := b.g.Constant(tensor.Vector(frequencies...))
	if b.rows(ropeDivisors) > 0 {
		speeds = speeds.Div(b.weight(ropeDivisors+".weight", 1))
	}
	angles := positions.Cast(tensor.Float32).Unsqueeze(-1).Unsqueeze(-1).Mul(speeds.Unsqueeze(0).Tile(2, 1))
	// A join would be a kernel for each part, and one more.
	isCosine := b.g.Constant(tensor.Vector(true, false)).Unsqueeze(-1)
	return isCosine.Where(angles.Cos(), angles.Sin())
}

// rotation returns the function that turns queries or keys by their positions.
func (b *builder) rotation(r ropeConfig, positions graph.Expr, headSize int) func(graph.Expr) graph.Expr {
	table := b.rotary(r, positions, headSize)
	return func(x graph.Expr) graph.Expr { return rotated(x, table) }
}

// rotated turns x by a table from rotary. Each feature in the first half of a head makes a pair with its like in the second.
func rotated(x, table graph.Expr) graph.Expr {
	headSize := max(2*width(table), 1)
	cos, sin := table.Narrow(-2, 0, 1), table.Narrow(-2, 1, 1)
	halves := splitEvenly(x.Unflatten(-1, width(x)/headSize, headSize), 2)
	first := halves[0].Mul(cos).Sub(halves[1].Mul(sin))
	second := halves[1].Mul(cos).Add(halves[0].Mul(sin))
	return first.Join(-1, second).Flatten(-2, -1)
}
