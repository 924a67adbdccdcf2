package lower_test

import (
	"testing"

	"github.com/weft/weft/internal/casefile"
	"github.com/weft/weft/internal/devicetest"
	"github.com/weft/weft/internal/exec"
)

func TestLayersAgreeWithPyTorch(t *testing.T) {
	cases, err := casefile.Load("testdata/layers.json")
	if err != nil {
		t.Fatal(err)
	}
	devicetest.Each(t, func(t *testing.T, d *exec.Device) {
		for _, c := range cases {
			t.Run(c.Name, func(t *testing.T) {
				if err := c.Run(t.Context(), d); err != nil {
					t.Error(err)
				}
			})
		}
	})
}
