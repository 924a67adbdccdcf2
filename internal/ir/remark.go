package ir

import "errors"

// Instructions that change no result. They tell the reference device, which
// alone has them, about a user's kernel. Their Attr is a Remark.
const (
	// InRange (bool, uint32) says whether an access, which the kernel drops if
	// not, lies in its resource, and at which index it is.
	InRange Op = "inrange"
	// Ordered says that the subgroup's earlier accesses come before its later ones.
	Ordered Op = "ordered"
)

// Remark is what a report calls the access.
type Remark struct{ Text string }

// Verify implements Gated.
func (Remark) Verify(in *Instr, _ Capabilities) error {
	if args := typesOf(in.Args); len(in.Results) > 0 || in.Op == InRange && !are(args, Bool, U32) || in.Op == Ordered && !are(args) {
		return errors.New("its operands are wrong")
	}
	return nil
}
