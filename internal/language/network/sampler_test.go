package network

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

// drawMany returns how often each token is drawn. The prompt is token 1, and the answer so far token 3 twice.
func drawMany(t *testing.T, s *sampler, sampling Sampling, logits []float32, count int) []float64 {
	random := rand.New(rand.NewPCG(1, 2))
	draws := make([]Draw, count)
	for i := range draws {
		draws[i] = Draw{Sampling: sampling, Random: random.Uint64(), Seen: []Seen{{1, 0}, {3, 2}, {1 << 20, 1}}}
	}
	counts := make([]float64, len(logits))
	rows := require.Must(tensor.FromSlice(slices.Repeat(logits, count), count, len(logits)))
	for _, id := range require.Must(s.choose(t.Context(), rows, draws)) {
		counts[id]++
	}
	return counts
}

func newTestSampler(t *testing.T, dev *weft.Device) *sampler {
	s := &sampler{device: dev}
	t.Cleanup(func() { require.NoError(t, s.close()) })
	return s
}

func TestSamplingFollowsTheProbabilities(t *testing.T) {
	const draws = 2000
	s := newTestSampler(t, wefttest.Open(t, "cpu"))
	var logits []float32
	for _, p := range []float64{0.1, 0.4, 0.2, 0.3} {
		logits = append(logits, float32(math.Log(p)))
	}
	for sampling, weights := range map[Sampling][4]float64{
		{Temperature: 1}:                                {1, 4, 2, 3},
		{Temperature: 0.5}:                              {1, 16, 4, 9},
		{Temperature: 1e-50}:                            {0, 1, 0, 0},
		{Temperature: math.MaxFloat32, TopK: 2}:         {0, 1, 0, 1},
		{Temperature: 1, TopK: 3}:                       {0, 4, 2, 3},
		{Temperature: 1, TopK: 1000}:                    {1, 4, 2, 3},
		{Temperature: 1, TopP: 0.75}:                    {0, 4, 2, 3},
		{Temperature: 1, TopP: 1e-60}:                   {0, 1, 0, 0},
		{Temperature: 1, TopK: 3, TopP: 0.75}:           {0, 4, 0, 3},
		{Temperature: 1, MinP: 0.6}:                     {0, 4, 0, 3},
		{Temperature: 1, RepetitionPenalty: 2}:          {10, 16, 20, 9},
		{Temperature: 1, PresencePenalty: math.Log(3)}:  {1, 4, 2, 1},
		{Temperature: 1, FrequencyPenalty: math.Log(3)}: {3, 12, 6, 1},
		{RepetitionPenalty: 2}:                          {0, 0, 1, 0},
		{FrequencyPenalty: -math.MaxFloat32}:            {0, 0, 0, 1},
	} {
		counts := drawMany(t, s, sampling, logits, draws)
		total := weights[0] + weights[1] + weights[2] + weights[3]
		for id, weight := range weights {
			p := weight / total
			if math.Abs(counts[id]-p*draws) > 4*math.Sqrt(draws*p*(1-p)) {
				t.Errorf("%+v: drew %v; want the proportions %v", sampling, counts, weights)
			}
		}
	}
}

func TestOneBadLogitNamesNoToken(t *testing.T) {
	const vocabulary, best = 1100, 7
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		b := newBuilder(dev, &Checkpoint{}, "")
		logits := b.g.Input("logits", tensor.Describe(tensor.Float32, 1, vocabulary))
		program := wefttest.Closing(t, require.Must(b.compile(b.likeliest(logits))))
		for _, at := range []int{0, 555, vocabulary - 1} {
			for _, c := range []struct{ logit, want float64 }{{math.NaN(), NoToken}, {math.Inf(1), NoToken}, {math.Inf(-1), best}} {
				row := make([]float32, vocabulary)
				row[best] = 1
				row[at] = float32(c.logit)
				got := require.Must(program.Run(t.Context(), require.Must(tensor.FromSlice(row, 1, vocabulary))))[0]
				wefttest.Holds(t, got, []float64{c.want}, 1)
			}
		}
	})
}

// The logits are neighbouring floats, so only an exact cut keeps the right ones.
func TestTopKAndTopPCutExactly(t *testing.T) {
	const vocabulary, kept = 1100, 3
	ranks := rand.New(rand.NewPCG(3, 4)).Perm(vocabulary)
	logits := make([]float32, vocabulary)
	for id, rank := range ranks {
		logits[id] = math.Float32frombits(math.Float32bits(1.5) - uint32(rank))
	}
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		s := newTestSampler(t, dev)
		for name, sampling := range map[string]Sampling{
			"top-k": {Temperature: 1, TopK: kept},
			"top-p": {Temperature: 1, TopP: (kept - 0.5) / vocabulary},
			"all":   {Temperature: 1, TopK: 2 * kept, TopP: 0.45, PresencePenalty: 1e-30},
		} {
			devicetest.Sampled(t, name, func(t *testing.T) {
				for id, count := range drawMany(t, s, sampling, logits, 20) {
					if count > 0 != (ranks[id] < kept) {
						t.Errorf("the token of rank %d was drawn %v times", ranks[id], count)
					}
				}
			})
		}
	})
}
