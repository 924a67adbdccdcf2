package refusal

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/weft/weft"
)

func TestOnlyARunOfNoKnownFaultIsBlamedOnTheClient(t *testing.T) {
	for cause, want := range map[error]int{
		syscall.ENOMEM:                         503,
		weft.ErrOutOfMemory:                    503,
		weft.ErrInternal:                       500,
		errors.New("an index is out of range"): 400,
	} {
		if got := OfRun(fmt.Errorf("model: %w", cause)).Status; got != want {
			t.Errorf("%v gave %d; want %d", cause, got, want)
		}
	}
}
