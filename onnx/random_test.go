package onnx_test

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/onnx"
	"github.com/weft/weft/tensor"
)

func loadNoise(t *testing.T, dev *weft.Device, options ...onnx.Option) *onnx.Model {
	return wefttest.Closing(t, require.Must(onnx.Load(dev, "testdata/corners/noise.onnx", options...)))
}

// draw runs the model once, and returns each output's numbers.
func draw(t *testing.T, model *onnx.Model, length int) map[string][]float64 {
	x := tensor.Vector(slices.Repeat([]float32{1}, length)...)
	numbers := map[string][]float64{}
	for name, y := range require.Must(model.Run(t.Context(), named{"x": x})) {
		numbers[name] = require.Must(y.Float64s())
	}
	return numbers
}

func TestEveryRunDrawsAnew(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, dev *weft.Device) {
		model := loadNoise(t, dev, onnx.WithSeed(1))
		seen := map[float64]string{}
		var masks []string
		for _, length := range []int{40, 8, 40} {
			numbers := draw(t, model, length)
			masks = append(masks, fmt.Sprint(numbers["dropped"]))
			for _, name := range []string{"seeded", "unrolled", "repeated", "chosen"} {
				for _, x := range numbers[name] {
					if seen[x] != "" {
						t.Fatalf("%s repeats %v from %s", name, x, seen[x])
					}
					seen[x] = name
				}
			}
		}
		if masks[0] == masks[2] {
			t.Errorf("two runs dropped the same elements: %s", masks[0])
		}
	})
}

func TestUniformNumbersStayBelowTheirLimit(t *testing.T) {
	model := wefttest.Closing(t, require.Must(onnx.Load(openCPU(t), "testdata/corners/coarse_noise.onnx", onnx.WithSeed(1))))
	numbers := require.Must(require.Must(model.Run(t.Context(), nil))["y"].Float64s())
	if most := slices.Max(numbers); most >= 1 || most < 0.999 {
		t.Errorf("the greatest float16 is %v; it must be just below 1", most)
	}
}

func TestRunsFollowTheDistribution(t *testing.T) {
	const runs = 1000
	model := loadNoise(t, openCPU(t), onnx.WithSeed(2))
	var counts [4]float64
	for range runs {
		counts[int(draw(t, model, 1)["class"][0])]++
	}
	for class, p := range []float64{0.7, 0.2, 0.05, 0.05} {
		if deviation := math.Sqrt(runs * p * (1 - p)); math.Abs(counts[class]-runs*p) > 4*deviation {
			t.Errorf("class %d came %v times in %d; its probability is %v", class, counts[class], runs, p)
		}
	}
}

func TestASeedRepeatsTheSequenceOfRuns(t *testing.T) {
	dev := openCPU(t)
	sequence := func(output string, options ...onnx.Option) string {
		model := loadNoise(t, dev, options...)
		return fmt.Sprint(draw(t, model, 8)[output], draw(t, model, 40)[output])
	}
	if first := sequence("chosen", onnx.WithSeed(0)); first != sequence("chosen", onnx.WithSeed(0)) {
		t.Error("one seed gave two sequences")
	}
	if sequence("repeated", onnx.WithSeed(0)) == sequence("repeated", onnx.WithSeed(1)) {
		t.Error("two seeds gave one sequence")
	}
	if first := sequence("chosen"); first == sequence("chosen") {
		t.Error("two loads without a seed gave one sequence")
	}
	if sequence("seeded") != sequence("seeded", onnx.WithSeed(5)) {
		t.Error("a node's own seed gave two sequences")
	}
}

func TestConcurrentRunsShareOutTheSequence(t *testing.T) {
	const runs = 16
	dev := openCPU(t)
	serial := loadNoise(t, dev, onnx.WithSeed(3))
	shared := loadNoise(t, dev, onnx.WithSeed(3))
	want := make([]string, runs)
	got := make([]string, runs)
	var group sync.WaitGroup
	for i := range runs {
		want[i] = fmt.Sprint(draw(t, serial, 8))
		group.Go(func() { got[i] = fmt.Sprint(draw(t, shared, 8)) })
	}
	group.Wait()
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Error("concurrent runs drew other numbers than as many serial ones")
	}
}
