package weft

import (
	"fmt"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/internal/runtime/drivers"
	"github.com/weft/weft/internal/runtime/lifetime"
)

// Errors of every package of weft wrap these, for errors.Is.
var (
	// ErrInvalid is a descriptor, an operator, a binding or a call that breaks a rule.
	ErrInvalid = fault.ErrInvalid
	// ErrUnsupported is something valid that the device, or its feature level, lacks.
	ErrUnsupported = backend.ErrUnsupported
	// ErrNoAdapter is an adapter that was named and is missing.
	ErrNoAdapter = drivers.ErrNoAdapter
	// ErrOutOfMemory is an allocation that failed. The device stays usable.
	ErrOutOfMemory = backend.ErrOutOfMemory
	// ErrDeviceLost is the reason for a device's removal; see [Device.RemovedReason].
	ErrDeviceLost = backend.ErrDeviceLost
	// ErrClosed is a use of a closed object, or a second Close.
	ErrClosed = lifetime.ErrClosed
	// ErrBusy is a Close, Reset or Evict of something that unfinished work uses.
	ErrBusy = lifetime.ErrBusy
	// ErrInternal is a bug in weft, and no fault of the caller's. Its text has the stack to report.
	ErrInternal = fault.ErrInternal
)

func invalid(format string, args ...any) error { return fault.Invalidf(format, args...) }

// about prefixes an error, if there is one, with what it concerns.
func about(subject any, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v: %w", subject, err)
}
