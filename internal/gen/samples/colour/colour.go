// Package colour is another package for the sample kernels to call.
package colour

import "github.com/weft/weft/shader"

// weights are those of ITU-R BT.709.
var weights = shader.Float3{X: 0.2126, Y: 0.7152, Z: 0.0722}

// Primes is a table of more than a thread keeps in registers.
var Primes = []uint8{
	2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71,
	73, 79, 83, 89, 97, 101, 103, 107, 109, 113, 127, 131, 137, 139, 149, 151,
}

// Luminance weighs red, green and blue.
func Luminance(c shader.Float3) float32 { return c.Dot(weights) }
