package cpu_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/weft/weft/internal/backend/cpu"
	"github.com/weft/weft/internal/exec"
	"github.com/weft/weft/op"
)

// rate reports the best rate of a layer's multiply-adds, each counted as two operations.
func rate(b *testing.B, name string, products int, build func(*model) value) {
	b.Run(name, func(b *testing.B) {
		m := newModel(b, build)
		program := m.compile(cpu.Driver{}, exec.Options{})
		outputs, err := program.Run(b.Context(), m.inputs, exec.RunOptions{})
		best := time.Duration(math.MaxInt64)
		for b.Loop() && err == nil {
			start := time.Now()
			_, err = program.Run(b.Context(), m.inputs, exec.RunOptions{Into: outputs})
			best = min(best, time.Since(start))
		}
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(2*float64(products)/float64(best.Nanoseconds()), "GFLOP/s")
	})
}

func BenchmarkProduct(b *testing.B) {
	for _, s := range [][3]int{{1024, 1024, 1024}, {128, 384, 1536}, {128, 1536, 384}, {2048, 1536, 384}, {3136, 64, 256}, {49, 2048, 512}, {12544, 16, 96}, {1, 768, 3072}} {
		rate(b, fmt.Sprint(s), s[0]*s[1]*s[2], func(m *model) value {
			return m.apply(op.Gemm{}, m.input(f32, s[0], s[1]), m.constant(f32, s[1], s[2]), m.constant(f32, s[2]))
		})
	}
}
