// Package op describes operators as plain structs of attributes. Their tensors
// are given apart, in the order that each operator's documentation lists them.
//
// DirectML's numbered variants of an operator are one struct here. An empty
// list of strides, dilations or padding means the usual one.
package op

// Operator is any of this package's operator structs.
type Operator interface{ operator() }

// Activation is an operator that another may apply to its result.
type Activation interface {
	Operator
	activation()
}
