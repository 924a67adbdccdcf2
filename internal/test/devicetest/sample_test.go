package devicetest

import (
	"strconv"
	"testing"
)

func TestEveryCaseGetsItsTurn(t *testing.T) {
	const shares, seeds = 16, 160
	for name := range 100 {
		turns := 0
		for seed := range seeds {
			if isInShare(strconv.Itoa(name), strconv.Itoa(seed), shares) {
				turns++
			}
		}
		if turns == 0 || turns > 2*seeds/shares {
			t.Errorf("case %d ran with %d of %d seeds", name, turns, seeds)
		}
	}
}
