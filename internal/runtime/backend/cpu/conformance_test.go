package cpu

import (
	"testing"

	"github.com/weft/weft/internal/test/backendtest"
)

func TestConformance(t *testing.T) {
	t.Run("compiled", func(t *testing.T) { backendtest.Options{Lanes: []int{1, 2, 8, 16}}.Run(t, open(t, Driver{}, 2)) })
	t.Run("interpreted", func(t *testing.T) { backendtest.Run(t, open(t, Driver{Interpret: true}, 2)) })
}

func TestChainsOfIntegerArithmetic(t *testing.T) { backendtest.Chains(t, open(t, Driver{}, 2)) }
