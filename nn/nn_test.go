package nn_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/graph"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/nn"
	"github.com/weft/weft/tensor"
)

const dynamic = tensor.Dynamic

// model is one of the networks of testdata/generate.py.
type model struct {
	name    string
	loss    func(n *nn.Network, dropout float64) graph.Expr
	options nn.Options
}

var adapter = nn.LoRA{Rank: 2, Alpha: 3}

var transformer = model{
	name: "transformer",
	loss: func(n *nn.Network, dropout float64) graph.Expr {
		desc := tensor.Describe(tensor.Int64, dynamic, dynamic).WithSymbol(0, "batch").WithSymbol(1, "length")
		ids, labels := n.Input("ids", desc), n.Input("labels", desc)
		x := n.Dropout(nn.Embedding{Count: 13, Width: 16}.Apply(n, "words", ids), dropout)
		attention := nn.Attention{Heads: 4, KeyValueHeads: 2, Causal: true, NoBias: true, Dropout: dropout}
		attention.Mask = labels.GreaterOrEqual(labels.Like(0))
		x = x.Add(attention.Apply(n, "attention", nn.LayerNorm{}.Apply(n, "first", x)))
		x = nn.RMSNorm{}.Apply(n, "second", x)
		x = adapter.Apply(n, "mix", x, nn.Linear{Outputs: 16}.Apply(n, "mix", x)).Gelu()
		return nn.CrossEntropy(nn.Linear{Outputs: 13, NoBias: true}.Apply(n, "words", n.Dropout(x, dropout)), labels)
	},
	options: nn.Options{
		Optimiser:  nn.AdamW{Beta1: 0.8, Beta2: 0.95, WeightDecay: 0.1},
		ClipNorm:   4,
		Accumulate: 2,
		Frozen:     func(name string) bool { return name == "mix.weight" || name == "mix.bias" },
		NoDecay:    func(name string) bool { return strings.HasPrefix(name, "first.") || name == "second.weight" },
	},
}

var convolutions = model{
	name: "convolutions",
	loss: func(n *nn.Network, dropout float64) graph.Expr {
		x := n.Input("images", tensor.Describe(tensor.Float32, dynamic, 2, 7, 7))
		targets := n.Input("targets", tensor.Describe(tensor.Float32, dynamic, 3))
		x = nn.Convolution{Outputs: 4, Size: 3, Stride: 2, Padding: 1, NoBias: true}.Apply(n, "first", x)
		x = nn.BatchNorm{Momentum: 0.2}.Apply(n, "norm", x).Relu()
		x = nn.Convolution{Outputs: 2, Size: 2, Dilation: 2, Groups: 2}.Apply(n, "second", n.Dropout(x, dropout))
		y := nn.Linear{Outputs: 3}.Apply(n, "head", x.Flatten(1, 3))
		return nn.BinaryCrossEntropy(y, targets).Add(nn.MeanSquaredError(y, targets)).Add(nn.MeanAbsoluteError(y, targets))
	},
	options: nn.Options{Optimiser: nn.SGD{Momentum: 0.9, WeightDecay: 0.01, Nesterov: true}},
}

const batches = 6

func (m model) saved() map[string]*tensor.Tensor {
	saved, _, err := tensor.LoadSafetensors(filepath.Join("testdata", m.name+".safetensors"))
	return require.Must(saved, err)
}

// train goes on to the given number of batches, and returns the losses.
func (m model) train(t *testing.T, p *nn.Parameters, precision weft.Precision, dropout float64, until int) (losses []float64) {
	n := p.Training()
	n.SetPrecision(precision)
	trainer := require.Must(n.Trainer(m.loss(n, dropout), m.options))
	defer func() { require.NoError(t, trainer.Close()) }()
	saved := m.saved()
	for i := p.Batches(); i < until; i++ {
		x, y := saved[fmt.Sprint("x", i)], saved[fmt.Sprint("y", i)]
		losses = append(losses, require.Must(trainer.Step(t.Context(), 0.03/float64(1+i), x, y)))
	}
	return losses
}

func newParameters(t *testing.T, d *weft.Device, seed uint64) *nn.Parameters {
	p := nn.NewParameters(d, seed)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func run(t *testing.T, n *nn.Network, y graph.Expr, inputs ...*tensor.Tensor) []float64 {
	program := require.Must(n.Compile(y))
	defer func() { require.NoError(t, program.Close()) }()
	return require.Must(require.Must(program.Run(t.Context(), inputs...))[0].Float64s())
}

func checkNear(t *testing.T, what string, got []float64, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	isNear := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*(1+math.Abs(b)) }
	if wanted := require.Must(want.Float64s()); !slices.EqualFunc(got, wanted, isNear) {
		t.Errorf("%s: got %.5f, want %.5f", what, got, wanted)
	}
}

func (m model) checkAgainstPyTorch(t *testing.T, d *weft.Device, precision weft.Precision, tolerance float64) {
	saved := m.saved()
	p := newParameters(t, d, 1)
	for name, x := range saved {
		if name, isFirst := strings.CutPrefix(name, "first/"); isFirst {
			require.NoError(t, p.Set(name, x))
		}
	}
	losses := m.train(t, p, precision, 0, batches)
	n := p.Inference()
	losses = append(losses, run(t, n, m.loss(n, 0.5), saved["x0"], saved["y0"])...)
	checkNear(t, "the losses", losses, saved["losses"], tolerance)
	for name, x := range p.Weights() {
		checkNear(t, name, require.Must(x.Float64s()), saved["last/"+name], tolerance)
	}
}

func TestTrainsAsPyTorchDoes(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		transformer.checkAgainstPyTorch(t, d, weft.Float32Precision, 2e-5)
		convolutions.checkAgainstPyTorch(t, d, weft.Float32Precision, 2e-5)
	})
}

func TestBFloat16StaysNearFloat32(t *testing.T) {
	transformer.checkAgainstPyTorch(t, wefttest.Open(t, "cpu"), weft.BFloat16Precision, 4e-2)
	convolutions.checkAgainstPyTorch(t, wefttest.Open(t, "cpu"), weft.BFloat16Precision, 1e-2)
}

// The stop falls between two batches of one update, and dropout is on.
func TestResumesToTheSameBits(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	for _, m := range []model{transformer, convolutions} {
		finish := func(path string, seed uint64, until int) []byte {
			p := newParameters(t, d, seed)
			if metadata, err := p.Load(path); !errors.Is(err, os.ErrNotExist) && metadata["of"] != m.name {
				t.Fatal(metadata, err)
			}
			m.train(t, p, weft.Float32Precision, 0.2, until)
			require.NoError(t, p.Save(path, map[string]string{"of": m.name}))
			return require.Must(os.ReadFile(path))
		}
		folder := t.TempDir()
		unbroken := finish(filepath.Join(folder, "unbroken"), 7, batches)
		finish(filepath.Join(folder, "broken"), 7, 3)
		if resumed := finish(filepath.Join(folder, "broken"), 8, batches); !bytes.Equal(resumed, unbroken) {
			t.Errorf("%s: the checkpoint of a resumed run differs", m.name)
		}
		if bytes.Equal(finish(filepath.Join(folder, "other"), 8, batches), unbroken) {
			t.Errorf("%s: the seed has no effect", m.name)
		}
	}
}

// With a weight of 0, a rate of 1 and no momentum, each step leaves minus its mask in the weight.
func TestDropoutDrawsAnewForEachCallAndBatch(t *testing.T) {
	const count, probability = 4000, 0.25
	p := newParameters(t, wefttest.Open(t, "cpu"), 1)
	n := p.Training()
	dropped := func(name string) graph.Expr {
		return n.Dropout(n.Weight(name, nn.Constant(0), count), probability).Sum()
	}
	trainer := require.Must(n.Trainer(dropped("a").Add(dropped("b")), nn.Options{Optimiser: nn.SGD{}}))
	defer func() { require.NoError(t, trainer.Close()) }()
	require.Must(trainer.Step(t.Context(), 1))
	require.Must(trainer.Step(t.Context(), 1))
	a, b := require.Must(p.Weights()["a"].Float64s()), require.Must(p.Weights()["b"].Float64s())
	var mean, neverKept float64
	for i := range a {
		mean -= (a[i] + b[i]) / (4 * count)
		if a[i] == 0 {
			neverKept += 1.0 / count
		}
	}
	if math.Abs(mean-1) > 0.02 || math.Abs(neverKept-probability*probability) > 0.015 || slices.Equal(a, b) {
		t.Errorf("the masks have the mean %v, and drop %v of the elements twice", mean, neverKept)
	}
}

// The queries and keys are 0, so each position weighs those up to itself evenly. The values are one-hot, so the result is the weights.
func TestAttentionDropsItsWeights(t *testing.T) {
	const batch, length, probability = 300, 4, 0.25
	identity := make([]float32, length*length)
	for i := range length {
		identity[i*length+i] = 1
	}
	matrix := func(values []float32, sizes ...int) *tensor.Tensor {
		return require.Must(tensor.FromSlice(values, sizes...))
	}
	x := matrix(slices.Repeat(identity, batch), batch, length, length)
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		p := newParameters(t, d, 1)
		require.NoError(t, p.Set("a.qkv.weight", matrix(append(make([]float32, 2*len(identity)), identity...), 3*length, length)))
		require.NoError(t, p.Set("a.out.weight", matrix(identity, length, length)))
		for n, dropout := range map[*nn.Network]float64{p.Training(): probability, p.Inference(): 0} {
			attention := nn.Attention{Heads: 1, Causal: true, NoBias: true, Dropout: probability}
			input := n.Input("x", tensor.Describe(tensor.Float32, dynamic, dynamic, length))
			var seen, dropped float64
			for i, weight := range run(t, n, attention.Apply(n, "a", input), x) {
				query, key := i/length%length, i%length
				if weight != 0 && (key > query || !(math.Abs(weight*float64(query+1)*(1-dropout)-1) < 1e-5)) {
					t.Fatalf("with dropout of %v, query %d gives key %d the weight %v", dropout, query, key, weight)
				}
				if key <= query {
					seen++
				}
				if key <= query && weight == 0 {
					dropped++
				}
			}
			if math.Abs(dropped/seen-dropout) > 0.1*dropout { // three standard deviations
				t.Errorf("%v of %v weights are dropped, with the probability %v", dropped, seen, dropout)
			}
		}
	})
}

func TestChangeOfLoRA(t *testing.T) {
	p := newParameters(t, wefttest.Open(t, "cpu"), 1)
	require.NoError(t, p.Set("l.lora_A.weight", require.Must(tensor.FromSlice([]float32{1, 2, 3, 4}, 2, 2))))
	require.NoError(t, p.Set("l.lora_B.weight", require.Must(tensor.FromSlice([]float32{2, -2}, 1, 2))))
	change := require.Must(adapter.Change(t.Context(), p, "l"))
	wefttest.Holds(t, change, []float64{-1.5 * 4, -1.5 * 4}, 1, 2)
	if _, err := (nn.LoRA{}).Change(t.Context(), p, "l"); !errors.Is(err, weft.ErrInvalid) {
		t.Errorf("another rank gave %v", err)
	}
}

func TestInitialisersHaveTheirSpread(t *testing.T) {
	n := newParameters(t, wefttest.Open(t, "cpu"), 1).Inference()
	nn.Linear{Outputs: 100}.Apply(n, "usual", n.Weight("x", nn.Constant(1), 50))
	for name, c := range map[string]struct {
		initialiser nn.Initialiser
		variance    float64
	}{"normal": {nn.Normal(3), 9}, "uniform": {nn.Uniform(3), 3}, "kaiming": {nn.Kaiming(), 2.0 / 50}, "usual.weight": {nn.Constant(0), 1.0 / 150}} {
		w := n.Weight(name, c.initialiser, 100, 50)
		checkNear(t, name, run(t, n, w.Mul(w).Mean().Scale(1/c.variance)), tensor.Scalar(1.0), 0.03)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	sgd := nn.Options{Optimiser: nn.SGD{}}
	linear := func(n *nn.Network, x graph.Expr) graph.Expr { return nn.Linear{Outputs: 3}.Apply(n, "l", x) }
	summed := func(n *nn.Network, x graph.Expr) graph.Expr { return linear(n, x).Sum() }
	for words, c := range map[string]struct {
		loss    func(n *nn.Network, x graph.Expr) graph.Expr
		options nn.Options
	}{
		"no Optimiser":         {summed, nn.Options{}},
		"betas":                {summed, nn.Options{Optimiser: nn.AdamW{Beta1: 1}}},
		"ClipNorm is NaN":      {summed, nn.Options{Optimiser: nn.SGD{}, ClipNorm: math.NaN()}},
		"no weight to train":   {summed, nn.Options{Optimiser: nn.SGD{}, Frozen: func(string) bool { return true }}},
		"must be one number":   {linear, sgd},
		"a fixed size":         {func(n *nn.Network, x graph.Expr) graph.Expr { return linear(n, x.Transpose()) }, sgd},
		"the network needs":    {func(n *nn.Network, x graph.Expr) graph.Expr { return linear(n, linear(n, x)) }, sgd},
		"at least 1":           {func(n *nn.Network, x graph.Expr) graph.Expr { return nn.Linear{}.Apply(n, "l", x) }, sgd},
		"must divide":          {func(n *nn.Network, x graph.Expr) graph.Expr { return nn.Attention{Heads: 3}.Apply(n, "a", x) }, sgd},
		"Epsilon of":           {func(n *nn.Network, x graph.Expr) graph.Expr { return nn.RMSNorm{Epsilon: -1}.Apply(n, "n", x) }, sgd},
		"Momentum of":          {func(n *nn.Network, x graph.Expr) graph.Expr { return nn.BatchNorm{Momentum: 9}.Apply(n, "n", x) }, sgd},
		"must lie in [0, 1)":   {func(n *nn.Network, x graph.Expr) graph.Expr { return n.Dropout(x, 1) }, sgd},
		"the same sizes":       {func(_ *nn.Network, x graph.Expr) graph.Expr { return nn.MeanSquaredError(x, x.Sum(1)) }, sgd},
		"a label for each row": {func(_ *nn.Network, x graph.Expr) graph.Expr { return nn.CrossEntropy(x, x) }, sgd},
		"nn_test.go":           {func(n *nn.Network, _ graph.Expr) graph.Expr { return n.Weight("training/w", nn.Constant(0)) }, sgd},
	} {
		n := newParameters(t, d, 1).Training()
		loss := c.loss(n, n.Input("x", tensor.Describe(tensor.Float32, dynamic, 4)))
		if _, err := n.Trainer(loss, c.options); !errors.Is(err, weft.ErrInvalid) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestBadBatchesFail(t *testing.T) {
	p := newParameters(t, wefttest.Open(t, "cpu"), 1)
	n := p.Training()
	ids, labels := n.Input("ids", tensor.Describe(tensor.Int32, 1)), n.Input("labels", tensor.Describe(tensor.Int32, 1))
	loss := nn.CrossEntropy(nn.Embedding{Count: 2, Width: 3}.Apply(n, "e", ids), labels)
	trainer := require.Must(n.Trainer(loss, nn.Options{Optimiser: nn.SGD{}}))
	defer func() { require.NoError(t, trainer.Close()) }()
	one := tensor.Vector[int32]
	for words, inputs := range map[string][]*tensor.Tensor{
		"given 1 inputs": {one(0)}, "it must be int32[1]": {one(0), one(0, 0)}, "[2 3]": {one(2), one(0)}, "[1 3]": {one(0), one(3)},
	} {
		if _, err := trainer.Step(t.Context(), 0, inputs...); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	if loss := require.Must(trainer.Step(t.Context(), 1, one(0), one(-100))); loss != 0 || p.Batches() != 1 {
		t.Errorf("a batch of padding has the loss %v, and is number %d", loss, p.Batches())
	}
}

// The bad batches come before each good one, so both while gradients are summed and where they would be applied.
func TestABadBatchLeavesNoTrace(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		finish := func(o nn.Options, bad ...[2]int32) []byte {
			p := newParameters(t, d, 1)
			n := p.Training()
			each := tensor.Describe(tensor.Int32, dynamic)
			x := nn.Embedding{Count: 5, Width: 6}.Apply(n, "words", n.Input("ids", each))
			x = n.Dropout(nn.BatchNorm{}.Apply(n, "norm", x), 0.2)
			loss := nn.CrossEntropy(nn.Linear{Outputs: 3}.Apply(n, "head", x), n.Input("labels", each))
			trainer := wefttest.Closing(t, require.Must(n.Trainer(loss, o)))
			for step := range int32(3) {
				for _, last := range bad {
					_, err := trainer.Step(t.Context(), 0.1, tensor.Vector(1, 2, last[0]), tensor.Vector(0, 1, last[1]))
					if err == nil || !strings.Contains(err.Error(), "out of range") {
						t.Fatalf("the id and label %v gave %v", last, err)
					}
				}
				require.Must(trainer.Step(t.Context(), 0.1, tensor.Vector(4, 3, step), tensor.Vector(2, 0, step)))
			}
			path := filepath.Join(t.TempDir(), "checkpoint")
			require.NoError(t, p.Save(path, nil))
			return require.Must(os.ReadFile(path))
		}
		for _, o := range []nn.Options{
			{Optimiser: nn.AdamW{WeightDecay: 0.1}, ClipNorm: 1, Accumulate: 2},
			{Optimiser: nn.SGD{Momentum: 0.9}},
		} {
			if !bytes.Equal(finish(o, [2]int32{5, 0}, [2]int32{-1, 0}, [2]int32{0, 3}), finish(o)) {
				t.Errorf("with %T, bad batches have changed the checkpoint", o.Optimiser)
			}
		}
	})
}

func TestCheckpointOfAnotherNetworkIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weights")
	require.NoError(t, tensor.SaveSafetensors(path, map[string]*tensor.Tensor{"w": tensor.Vector[float32](1)}, nil))
	p := newParameters(t, wefttest.Open(t, "cpu"), 1)
	require.Must(p.Load(path))
	n := p.Training()
	n.Weight("v", nn.Constant(0), 1)
	if err := n.Err(); err == nil || !strings.Contains(err.Error(), `it lacks "v"`) {
		t.Errorf("got %v", err)
	}
	if _, err := p.Load(path); !errors.Is(err, weft.ErrInvalid) {
		t.Errorf("loading under a network gave %v", err)
	}
}
