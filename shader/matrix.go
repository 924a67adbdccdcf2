package shader

// Mat2 is a square matrix of two rows.
type Mat2[T Number] [2]Vec2[T]

// Add returns m + n.
func (m Mat2[T]) Add(n Mat2[T]) Mat2[T] {
	return Mat2[T]{m[0].Add(n[0]), m[1].Add(n[1])}
}

// Scale multiplies each element by s.
func (m Mat2[T]) Scale(s T) Mat2[T] {
	return Mat2[T]{m[0].Scale(s), m[1].Scale(s)}
}

// Apply returns the product of m and the column v.
func (m Mat2[T]) Apply(v Vec2[T]) Vec2[T] {
	return Vec2[T]{m[0].Dot(v), m[1].Dot(v)}
}

// Mul returns the matrix product of m and n.
func (m Mat2[T]) Mul(n Mat2[T]) Mat2[T] {
	columns := n.Transpose()
	return Mat2[T]{columns.Apply(m[0]), columns.Apply(m[1])}
}

// Transpose exchanges rows and columns.
func (m Mat2[T]) Transpose() Mat2[T] {
	return Mat2[T]{
		{m[0].X, m[1].X},
		{m[0].Y, m[1].Y},
	}
}

// Determinant returns the determinant.
func (m Mat2[T]) Determinant() T {
	return m[0].X*m[1].Y - m[0].Y*m[1].X
}

// Mat3 is a square matrix of three rows.
type Mat3[T Number] [3]Vec3[T]

// Add returns m + n.
func (m Mat3[T]) Add(n Mat3[T]) Mat3[T] {
	return Mat3[T]{m[0].Add(n[0]), m[1].Add(n[1]), m[2].Add(n[2])}
}

// Scale multiplies each element by s.
func (m Mat3[T]) Scale(s T) Mat3[T] {
	return Mat3[T]{m[0].Scale(s), m[1].Scale(s), m[2].Scale(s)}
}

// Apply returns the product of m and the column v.
func (m Mat3[T]) Apply(v Vec3[T]) Vec3[T] {
	return Vec3[T]{m[0].Dot(v), m[1].Dot(v), m[2].Dot(v)}
}

// Mul returns the matrix product of m and n.
func (m Mat3[T]) Mul(n Mat3[T]) Mat3[T] {
	columns := n.Transpose()
	return Mat3[T]{columns.Apply(m[0]), columns.Apply(m[1]), columns.Apply(m[2])}
}

// Transpose exchanges rows and columns.
func (m Mat3[T]) Transpose() Mat3[T] {
	return Mat3[T]{
		{m[0].X, m[1].X, m[2].X},
		{m[0].Y, m[1].Y, m[2].Y},
		{m[0].Z, m[1].Z, m[2].Z},
	}
}

// Determinant returns the determinant.
func (m Mat3[T]) Determinant() T {
	return m[0].Dot(m[1].Cross(m[2]))
}

// Mat4 is a square matrix of four rows.
type Mat4[T Number] [4]Vec4[T]

// Add returns m + n.
func (m Mat4[T]) Add(n Mat4[T]) Mat4[T] {
	return Mat4[T]{m[0].Add(n[0]), m[1].Add(n[1]), m[2].Add(n[2]), m[3].Add(n[3])}
}

// Scale multiplies each element by s.
func (m Mat4[T]) Scale(s T) Mat4[T] {
	return Mat4[T]{m[0].Scale(s), m[1].Scale(s), m[2].Scale(s), m[3].Scale(s)}
}

// Apply returns the product of m and the column v.
func (m Mat4[T]) Apply(v Vec4[T]) Vec4[T] {
	return Vec4[T]{m[0].Dot(v), m[1].Dot(v), m[2].Dot(v), m[3].Dot(v)}
}

// Mul returns the matrix product of m and n.
func (m Mat4[T]) Mul(n Mat4[T]) Mat4[T] {
	columns := n.Transpose()
	return Mat4[T]{columns.Apply(m[0]), columns.Apply(m[1]), columns.Apply(m[2]), columns.Apply(m[3])}
}

// Transpose exchanges rows and columns.
func (m Mat4[T]) Transpose() Mat4[T] {
	return Mat4[T]{
		{m[0].X, m[1].X, m[2].X, m[3].X},
		{m[0].Y, m[1].Y, m[2].Y, m[3].Y},
		{m[0].Z, m[1].Z, m[2].Z, m[3].Z},
		{m[0].W, m[1].W, m[2].W, m[3].W},
	}
}

// Determinant returns the determinant.
func (m Mat4[T]) Determinant() T {
	a, b, c, d := m[0].XYZ(), m[1].XYZ(), m[2].XYZ(), m[3].XYZ()
	// The expansion along the last column.
	return m[1].W*a.Dot(c.Cross(d)) - m[0].W*b.Dot(c.Cross(d)) + m[3].W*c.Dot(a.Cross(b)) - m[2].W*d.Dot(a.Cross(b))
}
