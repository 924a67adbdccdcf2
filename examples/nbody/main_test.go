package main

import (
	"math"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

func TestStepsAgreeWithFloat64(t *testing.T) {
	const count, steps = 150, 4
	positions, velocities := make([][3]float64, count), make([][3]float64, count)
	for i, b := range cloud(count) {
		positions[i] = [3]float64{float64(b.X), float64(b.Y), float64(b.Z)}
	}
	for range steps {
		for i, p := range positions {
			for _, q := range positions {
				x, y, z := q[0]-p[0], q[1]-p[1], q[2]-p[2]
				squared := softening + x*x + y*y + z*z
				for axis := range 3 {
					velocities[i][axis] += dt * (q[axis] - p[axis]) / count / (squared * math.Sqrt(squared))
				}
			}
		}
		for i := range count * 3 {
			positions[i/3][i%3] += dt * velocities[i/3][i%3]
		}
	}
	wefttest.Each(t, func(t *testing.T, device *weft.Device) {
		bodies := cloud(count)
		require.NoError(t, simulate(t.Context(), device, bodies, steps/2))
		for i, b := range bodies {
			if p := positions[i]; !(math.Abs(float64(b.X)-p[0])+math.Abs(float64(b.Y)-p[1])+math.Abs(float64(b.Z)-p[2]) < 2e-6) {
				t.Fatalf("body %d is at %v, want %v", i, b, p)
			}
		}
	}, weft.WithDebug(nil))
}
