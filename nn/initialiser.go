package nn

import (
	"math"
	"math/rand/v2"
)

// An Initialiser fills a new parameter, whose values are zero and in row-major order. It draws only from random.
type Initialiser func(values []float32, sizes []int, random *rand.Rand)

// Constant gives every element one value.
func Constant(value float64) Initialiser {
	return func(values []float32, _ []int, _ *rand.Rand) {
		for i := range values {
			values[i] = float32(value)
		}
	}
}

// Normal draws from the normal distribution with mean 0.
func Normal(deviation float64) Initialiser {
	return func(values []float32, _ []int, random *rand.Rand) {
		for i := range values {
			values[i] = float32(deviation * random.NormFloat64())
		}
	}
}

// Uniform draws evenly from -bound to bound.
func Uniform(bound float64) Initialiser {
	return func(values []float32, _ []int, random *rand.Rand) {
		for i := range values {
			values[i] = float32(bound * (2*random.Float64() - 1))
		}
	}
}

// Kaiming draws from the normal distribution of variance 2/inputs, which keeps the size of activations
// steady through layers with Relu. The first axis counts the layer's outputs, and the others its inputs.
func Kaiming() Initialiser {
	return func(values []float32, sizes []int, random *rand.Rand) {
		Normal(math.Sqrt(2/inputsOf(sizes)))(values, sizes, random)
	}
}

// usualFor is PyTorch's initialiser for the weight and the bias of a layer whose weight has the given sizes.
func usualFor(sizes []int) Initialiser { return Uniform(1 / math.Sqrt(inputsOf(sizes))) }

// inputsOf returns the fan-in of a weight.
func inputsOf(sizes []int) float64 {
	inputs := 1.0
	for _, size := range sizes[min(len(sizes), 1):] {
		inputs *= float64(size)
	}
	return inputs
}
