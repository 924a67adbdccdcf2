package lifetime

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/compiler/lower"
)

// Errors that callers tell apart.
var (
	ErrInvalid = lower.ErrInvalid
	ErrClosed  = errors.New("already closed")
	ErrBusy    = errors.New("in use by work that has not finished")
)

// kindError is a message that errors.Is matches with a kind, whose own text it leaves out.
type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }

// Errorf returns an error of the given kind.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

// Invalidf returns an error for misuse.
func Invalidf(format string, args ...any) error { return Errorf(ErrInvalid, format, args...) }

// Guard turns a panic of f into an error, so that none leaves the library.
func Guard(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return f()
}
