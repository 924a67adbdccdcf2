package shader_test

import (
	"fmt"

	"github.com/weft/weft/shader"
)

func ExampleVec3() {
	v, w := shader.Float3{X: 2, Y: 3, Z: 6}, shader.Float3{X: 4, Y: 1, Z: -2}
	fmt.Println(v.Length(), v.Dot(w), v.Cross(w), v.Lerp(w, 0.5), v.Sub(w).Mul(w).Div(v.Max(w)), v.Min(w).XY())
	// Output: 7 -1 {-12 28 -10} {3 2 2} {-2 0.6666667 -2.6666667} {2 1}
}

func ExampleMat4() {
	type row = shader.Vec4[int]
	m := shader.Mat4[int]{{1, 2, 0, 3}, {4, 0, 1, 2}, {0, 5, 2, 1}, {3, 1, 1, 7}}
	fmt.Println(m.Apply(row{X: 1, W: 2}), m.Mul(m)[0], m.Transpose()[0], m.Determinant())
	// Output: {7 8 2 17} {18 5 5 28} {1 4 0 3} -105
}
