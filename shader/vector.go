package shader

import "math"

// Vectors and matrices are ordinary Go, so they work on the host too, and lie in buffers with no padding.

// Vec2 is a vector of two numbers.
type Vec2[T Number] struct{ X, Y T }

// Add returns v + w.
func (v Vec2[T]) Add(w Vec2[T]) Vec2[T] { return Vec2[T]{v.X + w.X, v.Y + w.Y} }

// Sub returns v - w.
func (v Vec2[T]) Sub(w Vec2[T]) Vec2[T] { return Vec2[T]{v.X - w.X, v.Y - w.Y} }

// Mul multiplies component by component.
func (v Vec2[T]) Mul(w Vec2[T]) Vec2[T] { return Vec2[T]{v.X * w.X, v.Y * w.Y} }

// Div divides component by component.
func (v Vec2[T]) Div(w Vec2[T]) Vec2[T] { return Vec2[T]{v.X / w.X, v.Y / w.Y} }

// Scale multiplies each component by s.
func (v Vec2[T]) Scale(s T) Vec2[T] { return Vec2[T]{v.X * s, v.Y * s} }

// Min returns the lesser of each pair of components.
func (v Vec2[T]) Min(w Vec2[T]) Vec2[T] { return Vec2[T]{min(v.X, w.X), min(v.Y, w.Y)} }

// Max returns the greater of each pair of components.
func (v Vec2[T]) Max(w Vec2[T]) Vec2[T] { return Vec2[T]{max(v.X, w.X), max(v.Y, w.Y)} }

// Lerp returns v at 0, w at 1, and the line through them elsewhere.
func (v Vec2[T]) Lerp(w Vec2[T], at T) Vec2[T] { return v.Scale(1 - at).Add(w.Scale(at)) }

// Dot returns the dot product.
func (v Vec2[T]) Dot(w Vec2[T]) T { return v.X*w.X + v.Y*w.Y }

// Length returns the Euclidean length.
func (v Vec2[T]) Length() T { return T(math.Sqrt(float64(v.Dot(v)))) }

// Normalize returns v divided by its length.
func (v Vec2[T]) Normalize() Vec2[T] {
	length := v.Length()
	return Vec2[T]{v.X / length, v.Y / length}
}

// Vec3 is a vector of three numbers.
type Vec3[T Number] struct{ X, Y, Z T }

// Add returns v + w.
func (v Vec3[T]) Add(w Vec3[T]) Vec3[T] { return Vec3[T]{v.X + w.X, v.Y + w.Y, v.Z + w.Z} }

// Sub returns v - w.
func (v Vec3[T]) Sub(w Vec3[T]) Vec3[T] { return Vec3[T]{v.X - w.X, v.Y - w.Y, v.Z - w.Z} }

// Mul multiplies component by component.
func (v Vec3[T]) Mul(w Vec3[T]) Vec3[T] { return Vec3[T]{v.X * w.X, v.Y * w.Y, v.Z * w.Z} }

// Div divides component by component.
func (v Vec3[T]) Div(w Vec3[T]) Vec3[T] { return Vec3[T]{v.X / w.X, v.Y / w.Y, v.Z / w.Z} }

// Scale multiplies each component by s.
func (v Vec3[T]) Scale(s T) Vec3[T] { return Vec3[T]{v.X * s, v.Y * s, v.Z * s} }

// Min returns the lesser of each pair of components.
func (v Vec3[T]) Min(w Vec3[T]) Vec3[T] { return Vec3[T]{min(v.X, w.X), min(v.Y, w.Y), min(v.Z, w.Z)} }

// Max returns the greater of each pair of components.
func (v Vec3[T]) Max(w Vec3[T]) Vec3[T] { return Vec3[T]{max(v.X, w.X), max(v.Y, w.Y), max(v.Z, w.Z)} }

// Lerp returns v at 0, w at 1, and the line through them elsewhere.
func (v Vec3[T]) Lerp(w Vec3[T], at T) Vec3[T] { return v.Scale(1 - at).Add(w.Scale(at)) }

// Dot returns the dot product.
func (v Vec3[T]) Dot(w Vec3[T]) T { return v.X*w.X + v.Y*w.Y + v.Z*w.Z }

// Length returns the Euclidean length.
func (v Vec3[T]) Length() T { return T(math.Sqrt(float64(v.Dot(v)))) }

// Normalize returns v divided by its length.
func (v Vec3[T]) Normalize() Vec3[T] {
	length := v.Length()
	return Vec3[T]{v.X / length, v.Y / length, v.Z / length}
}

// Cross returns the cross product.
func (v Vec3[T]) Cross(w Vec3[T]) Vec3[T] {
	return Vec3[T]{v.Y*w.Z - v.Z*w.Y, v.Z*w.X - v.X*w.Z, v.X*w.Y - v.Y*w.X}
}

// XY returns the first two components.
func (v Vec3[T]) XY() Vec2[T] { return Vec2[T]{v.X, v.Y} }

// Vec4 is a vector of four numbers.
type Vec4[T Number] struct{ X, Y, Z, W T }

// Add returns v + w.
func (v Vec4[T]) Add(w Vec4[T]) Vec4[T] { return Vec4[T]{v.X + w.X, v.Y + w.Y, v.Z + w.Z, v.W + w.W} }

// Sub returns v - w.
func (v Vec4[T]) Sub(w Vec4[T]) Vec4[T] { return Vec4[T]{v.X - w.X, v.Y - w.Y, v.Z - w.Z, v.W - w.W} }

// Mul multiplies component by component.
func (v Vec4[T]) Mul(w Vec4[T]) Vec4[T] { return Vec4[T]{v.X * w.X, v.Y * w.Y, v.Z * w.Z, v.W * w.W} }

// Div divides component by component.
func (v Vec4[T]) Div(w Vec4[T]) Vec4[T] { return Vec4[T]{v.X / w.X, v.Y / w.Y, v.Z / w.Z, v.W / w.W} }

// Scale multiplies each component by s.
func (v Vec4[T]) Scale(s T) Vec4[T] { return Vec4[T]{v.X * s, v.Y * s, v.Z * s, v.W * s} }

// Min returns the lesser of each pair of components.
func (v Vec4[T]) Min(w Vec4[T]) Vec4[T] {
	return Vec4[T]{min(v.X, w.X), min(v.Y, w.Y), min(v.Z, w.Z), min(v.W, w.W)}
}

// Max returns the greater of each pair of components.
func (v Vec4[T]) Max(w Vec4[T]) Vec4[T] {
	return Vec4[T]{max(v.X, w.X), max(v.Y, w.Y), max(v.Z, w.Z), max(v.W, w.W)}
}

// Lerp returns v at 0, w at 1, and the line through them elsewhere.
func (v Vec4[T]) Lerp(w Vec4[T], at T) Vec4[T] { return v.Scale(1 - at).Add(w.Scale(at)) }

// Dot returns the dot product.
func (v Vec4[T]) Dot(w Vec4[T]) T { return v.X*w.X + v.Y*w.Y + v.Z*w.Z + v.W*w.W }

// Length returns the Euclidean length.
func (v Vec4[T]) Length() T { return T(math.Sqrt(float64(v.Dot(v)))) }

// Normalize returns v divided by its length.
func (v Vec4[T]) Normalize() Vec4[T] {
	length := v.Length()
	return Vec4[T]{v.X / length, v.Y / length, v.Z / length, v.W / length}
}

// XYZ returns the first three components.
func (v Vec4[T]) XYZ() Vec3[T] { return Vec3[T]{v.X, v.Y, v.Z} }

// The commonest vectors, under HLSL's names.
type (
	Float2 = Vec2[float32]
	Float3 = Vec3[float32]
	Float4 = Vec4[float32]
)
