package main

import (
	"encoding/binary"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/shader"
)

func TestDevicesDrawWhatGoDraws(t *testing.T) {
	v := wholeSet(60)
	want := make([]uint32, v.width*v.height)
	require.NoError(t, shader.Each([3]int{4, 3, 1}, [3]int{16, 16, 1}, func(t shader.Thread) { draw(t, v, want) }))
	wefttest.Each(t, func(t *testing.T, device *weft.Device) {
		picture, wrong := require.Must(render(t.Context(), device, v)), 0
		for i, color := range want {
			if binary.LittleEndian.Uint32(picture.Pix[4*i:]) != color {
				wrong++
			}
		}
		if wrong > len(want)/100 { // Go fuses multiplications on arm64, which moves a few points at the edge.
			t.Errorf("%d of %d pixels differ", wrong, len(want))
		}
	})
}
