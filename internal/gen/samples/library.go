package samples

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/weft/weft/internal/gen/samples/colour"
	"github.com/weft/weft/shader"
)

type step struct {
	skip  bool
	scale float64
	by    shader.Vec2[int]
}

var steps = [12]step{{scale: 0.5}, 3: {true, -2, shader.Vec2[int]{X: -1}}, {by: shader.Vec2[int]{X: 7, Y: 9}}}

type adder[T any] interface{ Add(T) T }

func total[T adder[T]](values []T) (sum T) {
	for _, v := range values {
		sum = sum.Add(v)
	}
	return sum
}

type largest[T cmp.Ordered] struct{ value T }

func (l *largest[T]) offer(x T) {
	if cmp.Less(l.value, x) {
		l.value = x
	}
}

func halveBoth[T shader.Number](x, y T) (T, T) {
	type pair struct{ first, second T }
	p := pair{x / 2, y / 2}
	return p.first, p.second
}

type body struct {
	position, normal shader.Float3
	turn             shader.Mat4[float32]
	moved            shader.Vec2[int]
	light            shader.Float16
	size             float64
}

// library uses generics, tables, vectors, matrices, float16 and other packages, to be compared with itself as ordinary Go.
//
//weft:kernel 4
func library(t shader.Thread, points []shader.Float3, bodies []body) {
	i := t.Global.X
	b := &bodies[i]
	b.position = total(points[:i%len(points)+1])
	b.normal = b.position.Cross(points[0]).Add(b.normal).Normalize()
	b.turn = b.turn.Mul(b.turn.Transpose().Scale(b.turn.Determinant()))
	b.light = shader.ToFloat16(b.light.Float32() + colour.Luminance(b.position))

	var most largest[int]
	for k, s := range steps {
		if !s.skip {
			b.moved = b.moved.Add(s.by.Scale(int(colour.Primes[(i*k)%len(colour.Primes)])))
			most.offer(b.moved.Y % 100)
		}
	}
	b.moved.X, b.moved.Y = halveBoth(b.moved.X, most.value)
	b.size, _ = halveBoth[float64](steps[i%len(steps)].scale, 1)
}

func brightness(picture shader.Texture2D[float32], s shader.Sampler, at shader.Float2) float32 {
	return colour.Luminance(picture.Sample(s, at, 0).XYZ())
}

// textures reads each kind of texture into one texel.
//
//weft:kernel 1
func textures(t shader.Thread, s shader.Sampler, picture shader.Texture2D[float32], sky shader.TextureCube[float32],
	layers shader.Texture2DArray[int32], volume shader.Texture3D[float32],
) {
	width, height, count := layers.Size()
	volume.Store(0, 0, 1, shader.Float4{
		X: brightness(picture, s, shader.Float2{X: 0.5, Y: 0.5}),
		Y: sky.Sample(s, shader.Float3{Y: -1}, 0).X,
		Z: float32(layers.Load(width-1, height-1, count-1).X),
		W: volume.Load(0, 0, 0).Y,
	})
}

type count uint64

func (c count) Add(other count) count { return c + other }

type dual[T adder[T]] struct{ value, slope T }

func (d dual[T]) Add(other dual[T]) dual[T] {
	return dual[T]{d.value.Add(other.value), d.slope.Add(other.slope)}
}

func setHigh[T ~uint64](x T) T { return x | T(1<<40) }

// corners nests a generic type in itself, converts a large constant to a type parameter, and calls the standard library.
//
//weft:kernel 1
func corners(t shader.Thread, x []float32, bytes []uint8, out []uint64) {
	var d dual[dual[count]]
	d.slope.value = count(binary.LittleEndian.Uint32(bytes))
	out[0] = uint64(setHigh(d.Add(d).slope.value))
	for i, v := range x {
		out[1+i] = math.Float64bits(math.Copysign(2, float64(v)))
		for sign := -1; sign <= 1; sign++ {
			if math.IsInf(float64(v), sign) {
				out[1+i] |= 1 << (sign + 1)
			}
		}
	}
}
