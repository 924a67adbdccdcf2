// Package require ends a test at an error. It imports nothing of weft, so that every package's tests can use it.
package require

import (
	"errors"
	"testing"
)

// Must returns value, and panics if err is not nil.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NoError ends the test if any of errs is not nil.
func NoError(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
