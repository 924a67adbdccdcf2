package reference

import (
	"errors"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/interp"
)

// ErrOutOfRange reports the first access that a user's kernel made outside a
// resource. Such an access is defined, so the recording has run to its end.
var ErrOutOfRange = errors.New("out of range")

func ordered(*interp.Compiler, *ir.Instr) interp.Step { return (*interp.Batch).Synchronise }

func inRange(c *interp.Compiler, in *ir.Instr) interp.Step {
	args := c.Registers(in.Args)
	return func(b *interp.Batch) {
		for _, t := range b.Active {
			if b.Lanes(args[0])[t] == 0 {
				b.Note(t, "%w: %s at index %d", ErrOutOfRange, in.Attr.(ir.Remark).Text, int32(b.Lanes(args[1])[t]))
			}
		}
	}
}
