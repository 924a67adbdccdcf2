// Package op describes operators as plain structs of attributes. Their tensors
// are given apart, in the order that each operator's documentation lists them.
// Pass a struct, not a pointer to one, and name its fields: later versions may add more.
//
// Operators and fields have DirectML's names, and its numbered variants of an
// operator are one struct here. A negative axis counts from the end. An empty list
// of strides, dilations or padding means the usual one. A number that is left out
// is 0, unless its documentation gives 0 another meaning.
//
// An output is declared by the descriptor that the explicit layer always takes for
// it, or by one given to the builder's ApplyAll.
package op

// Operator is any of this package's operator structs.
type Operator interface{ operator() }

// Activation is an operator that another may apply to its result.
type Activation interface {
	Operator
	activation()
}
