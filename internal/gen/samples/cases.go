// Package samples holds the Go kernels that test `weft gen`.
package samples

//go:generate go run ../../../cmd/weft gen

import (
	"math"
	"math/bits"

	"github.com/weft/weft/shader"
)

// These are the shader cases of package shader, ported.

//weft:kernel 5 3 2
func threadIDs(t shader.Thread, size [3]uint32, ids []uint32) {
	at := ((t.Global.Z*int(size[1])+t.Global.Y)*int(size[0]) + t.Global.X) * 10
	for k, position := range [3]shader.XYZ{t.Global, t.Group, t.Local} {
		for axis, n := range [3]int{position.X, position.Y, position.Z} {
			ids[at+3*k+axis] = uint32(n)
		}
	}
	ids[at+9] = uint32(t.Index)
}

type partial struct {
	sum, best float32
	where     uint32
}

func (a *partial) merge(b partial) {
	a.sum += b.sum
	if b.best > a.best || b.best == a.best && b.where < a.where {
		a.best, a.where = b.best, b.where
	}
}

//weft:kernel 256
func treeReduce(t shader.Thread, values, sums []float32, argmax []uint32) {
	partials := shader.Shared[[256]partial]()
	mine := partial{best: -1e30, where: math.MaxUint32}
	for i := t.Global.X; i < len(values); i += 256 * t.Groups.X {
		mine.merge(partial{values[i], values[i], uint32(i)})
	}
	partials[t.Index] = mine
	shader.Barrier()
	for span := len(partials) / 2; span > 0; span >>= 1 {
		if t.Index < span {
			partials[t.Index].merge(partials[t.Index+span])
		}
		shader.Barrier()
	}
	if t.Index == 0 {
		sums[t.Group.X], argmax[t.Group.X] = partials[0].sum, partials[0].where
	}
}

type shape struct {
	m, n, k     int32
	alpha, beta float32
}

func elementOrZero(matrix []float32, row, column, rows, columns int) float32 {
	if row >= rows || column >= columns {
		return 0
	}
	return matrix[row*columns+column]
}

//weft:kernel 16 16
func matmulTiled(t shader.Thread, s shape, a, b, c []float32) {
	const tile = 16
	tileA, tileB := shader.Shared[[tile][tile]float32](), shader.Shared[[tile][tile]float32]()
	m, n, depth, x, y := int(s.m), int(s.n), int(s.k), t.Local.X, t.Local.Y
	var sum float32
	for k0 := 0; k0 < depth; k0 += tile {
		tileA[y][x] = elementOrZero(a, t.Global.Y, k0+x, m, depth)
		tileB[y][x] = elementOrZero(b, k0+y, t.Global.X, depth, n)
		shader.Barrier()
		for k := range tile {
			sum += tileA[y][k] * tileB[k][x]
		}
		shader.Barrier()
	}
	if t.Global.Y < m && t.Global.X < n {
		result := &c[t.Global.Y*n+t.Global.X]
		*result = s.alpha*sum + s.beta**result
	}
}

//weft:kernel 96
func histogramAtomics(t shader.Thread, pixels, histogram []uint32, tint []int32) {
	const threads, perThread = 96, 8
	bins, lowest, highest := shader.Shared[[256]uint32](), shader.Shared[int32](), shader.Shared[int32]()
	for b := t.Index; b < len(bins); b += threads {
		bins[b] = 0
	}
	if t.Index == threads-1 {
		*lowest, *highest = 1000, -1000
	}
	shader.Barrier()
	for k := range perThread {
		i := (t.Group.X*perThread+k)*threads + t.Index
		if i >= len(pixels) {
			break
		}
		r, g, b := uint8(pixels[i]), uint8(pixels[i]>>8), uint8(pixels[i]>>16)
		shader.AtomicAdd(&bins[(54*int(r)+183*int(g)+19*int(b))>>8], 1)
		shader.AtomicMin(lowest, int32(r)-int32(b))
		shader.AtomicMax(highest, int32(r)-int32(b))
	}
	shader.Barrier()
	for b := t.Index; b < len(bins); b += threads {
		shader.AtomicAdd(&histogram[b], bins[b])
	}
	if t.Index == 0 {
		shader.AtomicMin(&tint[0], *lowest)
		shader.AtomicMax(&tint[1], *highest)
	}
}

//weft:kernel 37
func collatzLoops(t shader.Thread, count, maxSteps uint32, seeds []uint32, results [][4]uint32) {
	const reachedOne, gaveUp, overflowed = 0, 1, 2
	i := t.Global.X
	if i >= int(count) || seeds[i] == 0 {
		return
	}
	n := seeds[i]
	var status, peak, odd, steps uint32 = reachedOne, n, 0, 0
	for ; n != 1; steps++ {
		if steps == maxSteps {
			status = gaveUp
			break
		}
		if n&1 == 0 {
			n >>= 1
			continue
		}
		if n > 0x55555554 {
			results[i] = [4]uint32{overflowed, steps, n}
			return
		}
		n = 3*n + 1
		peak = max(peak, n)
		odd++
	}
	results[i] = [4]uint32{status, steps, peak, odd}
}

type vector [3]float32

func (v vector) dot(w vector) float32 { return v[0]*w[0] + v[1]*w[1] + v[2]*w[2] }

type light struct {
	direction vector
	power     float32
	color     vector
	glow      float32
}

type scene struct {
	world                   [4][4]float32 // columns
	tint                    [3][4]float32 // rows
	ambient                 vector
	gain                    float32
	uvScale                 [4]float32
	weights                 [3][4]float32
	lights                  [3]light
	vertexCount, lightCount uint32
}

type vertex struct {
	position  vector
	size      float32
	normal    vector
	grow      float32
	uv, extra [2]float32
}

type litVertex struct {
	position  [4]float32
	color     vector
	size      float32
	uv, extra [2]float32
}

//weft:kernel 32
func cbufferPacking(t shader.Thread, s scene, vertices []vertex, lit []litVertex) {
	if uint32(t.Global.X) >= s.vertexCount {
		return
	}
	v, color := vertices[t.Global.X], s.ambient
	for i, l := range s.lights[:s.lightCount] {
		facing := min(max(v.normal.dot(l.direction)*shader.Rsqrt(v.normal.dot(v.normal)), 0), 1)
		for c := range color {
			color[c] += facing*l.power*s.weights[i][0]*l.color[c] + l.glow
		}
	}
	out := litVertex{size: v.size + v.grow, uv: [2]float32{v.uv[0] * s.uvScale[0], v.uv[1] * s.uvScale[1]}, extra: [2]float32{v.extra[1], v.extra[0]}}
	for row := range out.position {
		out.position[row] = v.position.dot(vector{s.world[0][row], s.world[1][row], s.world[2][row]}) + s.world[3][row]
	}
	for c := range color {
		out.color[c] = color.dot(vector{s.tint[0][c], s.tint[1][c], s.tint[2][c]}) * s.gain
	}
	lit[t.Global.X] = out
}

func decode(instruction uint8) (op, operand uint32) {
	return uint32(instruction & 15), uint32(instruction >> 4)
}

//weft:kernel 20
func stackMachine(t shader.Thread, programs []uint8, results []uint32) {
	program, stack := programs[32*t.Global.X:][:32], [8]uint32{uint32(t.Global.X)}
	var top, pc uint32
running:
	for pc < 32 {
		op, operand := decode(program[pc])
		pc++
		switch op {
		case 15:
			pc--
			break running
		case 1:
			operand = stack[operand%(top+1)]
			fallthrough
		case 0:
			top++
			stack[top] = operand
			continue
		case 2:
			stack[top] = -stack[top]
			fallthrough
		case 3:
			stack[top-1] += stack[top]
			top--
		case 4:
			stack[top] *= 31
			fallthrough
		case 5:
			stack[top] ^= operand
			fallthrough
		case 6:
			stack[top]++
		case 7:
			stack[top], stack[top-1] = stack[top-1], stack[top]
		default:
			stack[top] = ^stack[top]
		}
	}
	var hash uint32
	for _, x := range stack[:top+1] {
		hash = hash*16777619 + x
	}
	results[2*t.Global.X], results[2*t.Global.X+1] = hash, pc<<8|(top+1)
}

type totals struct {
	negativeSum, negativeMin int32
	tripleCount              uint32
	tripleXor                int32
	nextSlot, countdownSum   uint32
}

func one(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}

func company(kind uint32) uint32 {
	return shader.WaveMin(kind) | shader.WaveMax(kind)<<4 | shader.WaveReadFirst(kind)<<8 | one(shader.WaveAllEqual(kind))<<12
}

//weft:kernel 64
func subgroupDivergent(t shader.Thread, values []int32, all []totals, seen, claims []uint32) {
	i, total := t.Global.X, &all[0]
	if i >= len(values) {
		return
	}
	switch v := values[i]; {
	case v == 0:
	case v < 0:
		seen[i] = company(1)
		if sum, least := shader.WaveSum(v), shader.WaveMin(v); shader.WaveIsFirst() {
			shader.AtomicAdd(&total.negativeSum, sum)
			shader.AtomicMin(&total.negativeMin, least)
		}
	case v%3 == 0:
		seen[i] = company(2)
		if count, mixed := bits.OnesCount32(shader.WaveBallot(true)), shader.WaveXor(v); shader.WaveIsFirst() {
			shader.AtomicAdd(&total.tripleCount, uint32(count))
			shader.AtomicXor(&total.tripleXor, mixed)
		}
	default:
		seen[i] = company(3)
		want, base := uint32(v)&7, uint32(0)
		before, wanted := shader.WavePrefixSum(want), shader.WaveSum(want)
		if shader.WaveIsFirst() {
			base = shader.AtomicAdd(&total.nextSlot, wanted)
		}
		base = shader.WaveReadFirst(base) + before
		for left := want; left > 0; left-- {
			shader.AtomicAdd(&claims[base+left-1], 1)
			if sum := shader.WaveSum(left); shader.WaveIsFirst() {
				shader.AtomicAdd(&total.countdownSum, sum)
			}
		}
	}
}

//weft:kernel 12
func integerDivBits(t shader.Thread, pairs [][2]uint32, results [][20]uint32) {
	i := t.Global.X
	if i >= len(pairs) {
		return
	}
	a, b, r := pairs[i][0], pairs[i][1], &results[i]
	sa, sb := int32(a), int32(b)
	if b != 0 {
		r[0], r[1] = a/b, a%b
		if sa != math.MinInt32 || sb != -1 {
			r[2], r[3] = uint32(sa/sb), uint32(sa%sb)
		}
		if sa >= 0 && sb > 0 {
			r[4] = uint32(sa % sb)
		}
	}
	r[5], r[6], r[7] = uint32(sa/8), uint32(sa>>(b&31)), a>>(b&31)
	r[8], r[9] = uint32(bits.OnesCount32(a)), uint32(bits.TrailingZeros32(a))|-one(a == 0)
	r[10], r[11], r[12] = uint32(bits.Len32(a)-1), uint32(31-bits.LeadingZeros32(uint32(sa^sa>>31))), bits.Reverse32(a)
	offset, width := b&15, uint32(i%17)
	field := (uint32(1)<<width - 1) << offset
	r[13], r[14], r[15] = a&field>>offset, uint32(sa>>offset<<(32-width)>>(32-width)), a&^field|b<<offset&field
	r[16], _ = bits.Mul32(a, b)
	_, r[18] = bits.Add32(a, b, 0)
	r[17], r[19] = uint32(int64(sa)*int64(sb)>>32), one(a < b)|one(sa < sb)<<1
}

func draw(state *uint64) float64 {
	*state = *state*0xD1342543DE82EF95 + 0x100000001
	*state ^= *state >> 29
	return float64(*state>>11) / (1 << 53)
}

//weft:kernel 32
func int64Double(t shader.Thread, seeds []uint64, integers [][4]uint64, reals [][4]float64) {
	i := t.Global.X
	if i >= len(seeds) {
		return
	}
	state, count := seeds[i], 5+i%11
	var sum, squares, largest float64
	for range count {
		x := 1e6 + draw(&state)
		sum, squares, largest = sum+x, math.FMA(x, x, squares), math.Max(largest, x)
	}
	s := int64(state)
	integers[i] = [4]uint64{state, state % 10000000019, uint64(s / -1000003), uint64(s >> (i & 63))}
	reals[i] = [4]float64{sum / float64(count), math.Sqrt(squares), largest, float64(s)}
}
