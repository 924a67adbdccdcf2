package exec

import (
	"encoding/binary"

	"github.com/weft/weft/internal/compiler"
	"github.com/weft/weft/internal/runtime/backend"
)

// paramRoom leaves space for other specialisations, which may take more parameters.
const paramRoom = 16 << 10

// mailbox is the small memories through which the host and the kernels of a run talk:
// sizes go to the kernels in params, and error words come back in status.
type mailbox struct{ params, status block }

// load makes the memories ready for l.
func (m *mailbox) load(d *Device, l *launchList) error {
	if len(l.params) > 0 {
		if err := m.params.reserve(d, max(len(l.params), paramRoom), backend.OnDevice); err != nil {
			return err
		}
		if err := d.Write(m.params.span().Slice(0, len(l.params)), l.params); err != nil {
			return err
		}
	}
	if len(l.faults) > 0 || l.routine.ReadsErrorWords {
		// The host reads the error words after every run, so they live in its memory.
		if err := m.status.reserve(d, errorWordAt(len(l.faults)), backend.OnHost); err != nil {
			return err
		}
		clear(m.status.memory.Bytes())
		binary.LittleEndian.PutUint32(m.status.memory.Bytes(), uint32(len(l.faults)))
	}
	return nil
}

// errorWordAt returns the offset of an error word in status, which starts with their count.
func errorWordAt(i int) int { return (1 + i) * compiler.ErrorWordStride * errorWordBytes }

// FaultError is raised by a kernel that met a value it cannot use, such as an index out of range.
type FaultError struct{ Message string }

func (e *FaultError) Error() string { return e.Message }

// fault returns the first error that l's last run raised, and clears them all.
func (m *mailbox) fault(l *launchList) error {
	for i, faults := range l.faults {
		words := m.status.memory.Bytes()
		if code := binary.LittleEndian.Uint32(words[errorWordAt(i):]); code != 0 {
			clear(words[errorWordAt(0):])
			return &FaultError{faults[code-1].Message}
		}
	}
	return nil
}

func (m *mailbox) release() {
	m.params.release()
	m.status.release()
}
