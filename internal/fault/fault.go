// Package fault says whose fault an error is: the caller's, or weft's own.
package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrInvalid is wrapped by every refusal of a caller's arguments.
var ErrInvalid = errors.New("invalid operator")

// ErrInternal is wrapped by every error that a bug in weft caused.
var ErrInternal = errors.New("internal error in weft")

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

// Internal returns the error for a recovered panic. Call it in the deferred
// function that recovered, while the stack still shows where the panic began.
func Internal(cause any) error {
	return fmt.Errorf("%w, please report it: %v\n%s", ErrInternal, cause, debug.Stack())
}

// Guard turns a panic of f into an internal error, so that none leaves the library.
func Guard(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Internal(cause)
		}
	}()
	return f()
}
