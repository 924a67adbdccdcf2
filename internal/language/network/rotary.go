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
	Type      string  `json:"rope_type"`
	EarlyType string  `json:"type"`
	Theta     float64 `json:"rope_theta"`

	Global *ropeConfig `json:"full_attention"`
	Local  *ropeConfig `json:"sliding_attention"`
}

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
	return r
}

// frequencies returns the angle by which each pair of a head's features turns from one position to the next.
func (r ropeConfig) frequencies(headSize int) ([]float32, error) {
	if r.Type != "default" {
		return nil, unsupported("the rope_type %q", r.Type)
	}
	frequencies := make([]float32, headSize/2)
	for i := range frequencies {
		frequencies[i] = 1 / float32(math.Pow(r.Theta, float64(2*i)/float64(headSize)))
	}
	return frequencies, nil
}

// rotation returns the function that turns queries or keys by their positions.
// Each feature in the first half of a head makes a pair with its like in the second.
func (b *builder) rotation(r ropeConfig, positions graph.Expr, headSize int) func(graph.Expr) graph.Expr {
	var frequencies []float32
	err := fmt.Errorf("the heads have size %d; it must be positive and even", headSize)
	if headSize > 0 && headSize%2 == 0 {
		frequencies, err = r.frequencies(headSize)
	}
	if err != nil {
		return func(graph.Expr) graph.Expr { return b.fail(err) }
	}
	angles := positions.Cast(tensor.Float32).Reshape(tensor.Dynamic, 1, 1).Mul(b.g.Constant(tensor.Vector(frequencies...)))
	cos, sin := angles.Cos(), angles.Sin()
	return func(x graph.Expr) graph.Expr {
		halves := splitEvenly(x.Unflatten(-1, width(x)/headSize, headSize), 2)
		first := halves[0].Mul(cos).Sub(halves[1].Mul(sin))
		second := halves[1].Mul(cos).Add(halves[0].Mul(sin))
		return first.Join(-1, second).Flatten(-2, -1)
	}
}
