// Package wefttest helps tests of the public packages.
package wefttest

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/runtime/backend/vulkan"
	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// Each runs test on each back end that devicetest.Each does, with a device of its own.
func Each(t *testing.T, test func(t *testing.T, dev *weft.Device), options ...weft.Option) {
	devicetest.Each(t, func(t *testing.T, _ *exec.Device) {
		test(t, Open(t, path.Base(t.Name()), options...))
	})
}

// Open opens an adapter until the test ends.
func Open(t *testing.T, adapter string, options ...weft.Option) *weft.Device {
	t.Helper()
	dev, err := weft.Open(append([]weft.Option{weft.WithAdapter(adapter)}, options...)...)
	if errors.Is(err, vulkan.ErrNoValidation) {
		t.Skip(err)
	}
	require.NoError(t, err)
	return Closing(t, dev)
}

// Closing returns c, and closes it when the test ends unless the test did.
func Closing[C io.Closer](t *testing.T, c C) C {
	t.Cleanup(func() {
		if err := c.Close(); err != nil && !errors.Is(err, weft.ErrClosed) {
			t.Error(err)
		}
	})
	return c
}

// Refused fails the test unless err is of a kind, which may be nil for any, and mentions each of words.
func Refused(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) ||
		slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Errorf("got %v\nwant an error of kind %q that mentions %q", err, kind, words)
	}
}

// Holds fails the test unless x has exactly the given values and shape.
func Holds(t *testing.T, x *tensor.Tensor, values []float64, shape ...int) {
	t.Helper()
	if got, err := x.Float64s(); err != nil || !slices.Equal(got, values) || !slices.Equal(x.Shape(), shape) {
		t.Errorf("got %v %v, %v\nwant %v %v", x.Shape(), got, err, shape, values)
	}
}
