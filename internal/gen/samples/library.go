package samples

import (
	"cmp"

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
