package operatorcase

import (
	"cmp"
	"os"
	"testing"

	"github.com/weft/weft/internal/runtime/exec"
	"github.com/weft/weft/internal/test/devicetest"
)

// TestOperators is the one operator suite. WEFT_CASES names another file for it to run.
func TestOperators(t *testing.T) {
	cases := load(t, cmp.Or(os.Getenv("WEFT_CASES"), "testdata/cases.json"))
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
