package cpu_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft/internal/runtime/backend/cpu"
	"github.com/weft/weft/internal/runtime/exec"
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
	for _, s := range [][3]int{
		{1024, 1024, 1024}, {128, 384, 1536}, {128, 1536, 384}, {2048, 1536, 384},
		{3136, 64, 256}, {49, 2048, 512}, {12544, 16, 96}, {1, 768, 3072},
	} {
		rate(b, fmt.Sprint(s), s[0]*s[1]*s[2], func(m *model) value {
			return m.apply(op.Gemm{}, m.input(f32, s[0], s[1]), m.constant(f32, s[1], s[2]), m.constant(f32, s[2]))
		})
	}
}

// BenchmarkCollectionDuringARun reports how long collections wait to stop the world while every thread is in a long product.
func BenchmarkCollectionDuringARun(b *testing.B) {
	m := newModel(b, func(m *model) value { return m.apply(op.Gemm{}, m.input(f32, 2048, 2048), m.constant(f32, 2048, 2048)) })
	program := m.compile(cpu.Driver{}, exec.Options{})
	outputs, err := program.Run(b.Context(), m.inputs, exec.RunOptions{})
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for err == nil {
			_, err = program.Run(ctx, m.inputs, exec.RunOptions{Into: outputs})
		}
	}()
	waits := func() *metrics.Float64Histogram {
		sample := []metrics.Sample{{Name: "/sched/pauses/stopping/gc:seconds"}}
		metrics.Read(sample)
		return sample[0].Value.Float64Histogram()
	}
	before := waits()
	for b.Loop() {
		runtime.GC()
	}
	after := waits()
	cancel()
	if <-done; !errors.Is(err, context.Canceled) {
		b.Fatal(err)
	}
	for i, count := range slices.Backward(after.Counts) {
		if count > before.Counts[i] {
			b.ReportMetric(1e3*after.Buckets[i+1], "ms-longest-wait")
			break
		}
	}
}
