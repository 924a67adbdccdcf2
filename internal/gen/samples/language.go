package samples

import (
	"math"
	"math/bits"

	"github.com/weft/weft/shader"
)

// record has padding, an embedded struct, and fields whose width differs between the host and a kernel.
type record struct {
	flag bool
	partial
	count int
	small int8
	wide  [2]float64
}

type run []int16

func (r run) sum() (sum int16) {
	for _, x := range r {
		sum += x
	}
	return
}

func divide(a, b int) (quotient, remainder int) {
	if b == 0 {
		return -1, a
	}
	return a / b, a % b
}

// hypotenuses has a parameter with the name of its type, which its wrapper must get round.
//
//weft:kernel 1
func hypotenuses(t shader.Thread, partial partial, sides [][2]float64, lengths []float64) {
	lengths[t.Global.X] = math.Hypot(sides[t.Global.X][0], sides[t.Global.X][1]) + float64(partial.sum)
}

// language uses the corners of Go that the cases do not, to be compared with itself as ordinary Go.
//
//weft:kernel 8 2
func language(t shader.Thread, records []record, numbers run, offset int, negate bool, context [2]uint8) {
	i := t.Group.X*16 + t.Index
	r := &records[i]
	r.flag = r.flag != negate && r.partial != partial{}
	r.merge(partial{1.5, float32(i), uint32(context[i&1])})
	r.small = r.small<<(i%11) - int8(numbers[i/4:i/4+3].sum()>>uint8(i*3))

	q, rest := divide(r.count-offset, i%5-2)
	grid := [3][14]int{1: {13: q}}
rows:
	for y := range grid {
		for x := range &grid[y] {
			switch {
			case (x+y+i)%7 == 0:
				continue rows
			case x*y > i:
				break rows
			case x == 3:
				if y == 1 {
					break
				}
				rest++
			}
			grid[y][x] += x - y
			rest += grid[y][x] * grid[1][13]
		}
	}
	r.count = rest + int(bits.RotateLeft32(uint32(i), -i)>>20) + bits.Len64(uint64(i)<<i)

	x := float64(i)/4 - 3
	r.wide[0] = math.Round(x) + math.Mod(x, 0.75) + math.Hypot(x, 1) + max(math.Floor(x), math.Inf(-i-1))
	r.wide[1] = math.Exp(x)*math.Sin(x) + math.Log10(float64(i+1)) + float64(float32(math.Sqrt(float64(r.sum))))
}
