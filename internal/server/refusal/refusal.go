// Package refusal is the errors that a server sends to its clients, whatever their protocol.
package refusal

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	"github.com/weft/weft"
)

// StatusClientGone is nginx's status for a request whose client left before the answer. Only logs and metrics see it.
const StatusClientGone = 499

// Error is a request's failure. Its message may quote the request, and so is never logged.
type Error struct {
	Status  int // of HTTP
	Message string
	// Field names the part of the request that is at fault, and Code is OpenAI's name for the fault. Both may be empty.
	Field, Code string
	// Cause is set where the fault is the server's own. It is logged, and never sent.
	Cause error
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// New returns a refusal with a status of HTTP.
func New(status int, format string, args ...any) *Error {
	const mostBytes = 2000 // A request's own words are not sent back at any length.
	message := fmt.Sprintf(format, args...)
	if len(message) > mostBytes {
		message = message[:mostBytes] + "..."
	}
	return &Error{Status: status, Message: strings.ToValidUTF8(message, "\uFFFD")}
}

// Invalid refuses a request that is wrong in itself.
func Invalid(format string, args ...any) *Error { return New(http.StatusBadRequest, format, args...) }

// Field refuses one field of a request. The message goes on from its name.
func Field(name, format string, args ...any) *Error {
	e := Invalid("%.100s %s", name, fmt.Sprintf(format, args...))
	e.Field = fmt.Sprintf("%.100s", name)
	return e
}

// Of returns what a client is told of an error. One of no known kind is the server's fault.
func Of(err error) *Error {
	if e := ofKnownKind(err); e != nil {
		return e
	}
	return internal(err)
}

// OfRun is [Of] for an error of a model's run. A run that fails for no known cause has been given values that it
// cannot use, such as an index out of range.
func OfRun(err error) *Error {
	if e := ofKnownKind(err); e != nil {
		return e
	}
	return Invalid("%v", err)
}

func ofKnownKind(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	switch {
	case errors.Is(err, context.Canceled):
		return New(StatusClientGone, "the request was cancelled")
	case errors.Is(err, context.DeadlineExceeded):
		return New(http.StatusGatewayTimeout, "the request ran past its time limit")
	case errors.Is(err, weft.ErrOutOfMemory):
		return unavailable(err, "the device has too little memory for this request")
	case errors.Is(err, syscall.ENOMEM):
		return unavailable(err, "the host has too little memory for this request")
	case errors.Is(err, weft.ErrDeviceLost):
		return unavailable(err, "the device is lost, and the server is stopping")
	case errors.Is(err, weft.ErrClosed):
		return unavailable(err, "the server is stopping")
	case errors.Is(err, weft.ErrInternal):
		return internal(err)
	}
	return nil
}

func unavailable(cause error, message string) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Message: message, Cause: cause}
}

func internal(cause error) *Error {
	return &Error{Status: http.StatusInternalServerError, Message: "an internal error; the server's log has it", Cause: cause}
}
