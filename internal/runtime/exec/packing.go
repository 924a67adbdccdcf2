package exec

import (
	"context"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/jit"
	"github.com/weft/weft/internal/runtime/weights"
)

// packingBatchBytes is how much of the constants is packed before they are given up.
// It bounds the memory in which a weight is held twice.
const packingBatchBytes = 2 << 20

// packer returns what runs a plan's initialisation on d. If the kernels read
// constants where they lie, it tells spent, unless that is nil, of those that they are done with.
func (d *Device) packer(c *jit.Compiler, spent func([]byte)) weights.Packer {
	return func(plan *compiler.Plan, spans weights.Spans) error {
		routine := c.NewRoutine(plan, plan.Init)
		defer routine.Unload()
		l, err := listLaunches(context.Background(), routine, nil, nil)
		if err != nil {
			return err
		}

		var temporaries workspace
		defer temporaries.release()
		if err := temporaries.reserve(d, l.memory.banks); err != nil {
			return err
		}
		var box mailbox
		defer box.release()
		if err := box.load(d, l); err != nil {
			return err
		}

		commands := l.commands(memories{weights: spans, workspace: temporaries.spans, mailbox: &box})
		if d.isHost() && spent != nil {
			err = d.runInBatches(l, commands, spent)
		} else {
			err = d.runOnce(context.Background(), commands)
		}
		if err != nil {
			return err
		}
		return box.fault(l)
	}
}

// runInBatches runs the commands of l, and after each few tells spent of the constants that they have read.
func (d *Device) runInBatches(l *launchList, commands []backend.Command, spent func([]byte)) error {
	for first := 0; first < len(commands); {
		var read [][]byte
		end := first
		for bytes := 0; bytes < packingBatchBytes && end < len(commands); end++ {
			for _, buffer := range l.dispatches[end].nest.Buffers() {
				data := l.routine.Homes[buffer].Data
				read = append(read, data)
				bytes += len(data)
			}
		}
		if err := d.runOnce(context.Background(), commands[first:end]); err != nil {
			return err
		}
		for _, data := range read {
			spent(data)
		}
		first = end
	}
	return nil
}
