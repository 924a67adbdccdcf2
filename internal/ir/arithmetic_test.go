package ir

import (
	"math/rand/v2"
	"testing"
)

func TestQuotientByConstant(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		b, d := NewBuilder("", Threads, Capabilities{}), 1+random.Uint64N(1<<(1+random.IntN(31))-1)
		const top = 1<<31 - 1
		for _, x := range []uint64{0, d - 1, d, top, top/d*d - 1, top / d * d, random.Uint64N(top)} {
			if got, _ := b.Quotient(b.Bits(U32, x), b.Bits(U32, d)).Constant(); got != x/d {
				t.Fatalf("%d/%d gave %d", x, d, got)
			}
		}
	}
}
