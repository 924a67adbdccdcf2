package op

// RNN is the simple recurrent layer h = f(x*W' + h*R' + both biases).
//
// With T steps, batch B, input width I, hidden width H, D directions (2 if
// Bidirectional, forward first) and G gates (1 here), the inputs are:
//
//	Input            [T, B, I]
//	Weight           [D, G*H, I]
//	Recurrence       [D, G*H, H]
//	Bias             [D, 2*G*H], optional: those of Weight, then those of Recurrence
//	HiddenInit       [D, B, H], optional
//	SequenceLengths  integers [B], optional; clamped to [0, T]
//
// Leading sizes of 1 may be added to each, as DirectML does. The outputs are
// OutputSequence [T, D, B, H] and OutputSingle [D, B, H], the last state, which
// has Input's rank. A backward pass starts at each item's own last step. Steps
// past an item's length output 0 and leave its state as it is.
type RNN struct {
	// Activations holds f for each direction. It is tanh when empty.
	Activations []Activation
	Direction   Direction
	// ClipThreshold, unless 0, clamps the argument of each gate to plus or minus itself.
	ClipThreshold float64
}

// GRU is the gated recurrent unit, with the tensors of [RNN] and the gates z, r
// and c in that order. With a(n) = x*Wn' + h*Rn' + both biases of gate n:
//
//	z = f(a(z)), r = f(a(r))
//	c = g(x*Wc' + Wbc + (r.h)*Rc' + Rbc)
//	h = (1-z).c + z.h
type GRU struct {
	// Activations holds f and g for each direction. They are sigmoid and tanh when empty.
	Activations   []Activation
	Direction     Direction
	ClipThreshold float64
	// LinearBeforeReset makes c = g(x*Wc' + Wbc + r.(h*Rc' + Rbc)), as in PyTorch.
	LinearBeforeReset bool
}

// LSTM is long short-term memory, with the gates i, o, f and c in that order.
// With a(n) as for [GRU], the cell C and the peepholes P:
//
//	i = f(a(i) + Pi.C), forget = f(a(f) + Pf.C)
//	C = forget.C + i.g(a(c))
//	h = f(a(o) + Po.C).k(C)
//
// Inputs: Input, Weight, Recurrence, and the optional Bias, HiddenInit,
// CellMemInit, SequenceLengths and Peephole [D, 3*H], ordered i, o, f. Outputs:
// OutputSequence, OutputSingle, OutputCellSingle. Sizes are as for [RNN].
type LSTM struct {
	// Activations holds f, g and k for each direction. They are sigmoid, tanh and tanh when empty.
	Activations []Activation
	Direction   Direction
	// ClipThreshold, unless 0, clamps the four gates' arguments, but not that of k.
	ClipThreshold float64
	// CoupleInputForget makes forget = 1 - i.
	CoupleInputForget bool
}

func (RNN) operator()  {}
func (GRU) operator()  {}
func (LSTM) operator() {}
