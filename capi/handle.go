package main

// #include "bridge.h"
import "C"

import (
	"errors"
	"io"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/fault"
)

// handles holds every open object. Unlike a cgo.Handle, a stale number is an error and no panic.
var handles = struct {
	sync.Mutex
	last C.weft_handle
	open map[C.weft_handle]*entry
}{open: map[C.weft_handle]*entry{}}

type entry struct {
	sync.RWMutex // read-locked by each call that uses the object
	object       io.Closer
}

func staleHandle(what string, handle C.weft_handle) error {
	return fault.Errorf(weft.ErrClosed, "handle %d is no open %s", handle, what)
}

// create stores in *handle a new number for the object that open gives.
func create[T io.Closer](handle *C.weft_handle, open func() (T, error)) C.weft_status {
	return call(func() error {
		if handle == nil {
			return isNull("the place for the new handle")
		}
		*handle = 0
		object, err := open()
		if err != nil {
			return err
		}
		handles.Lock()
		defer handles.Unlock()
		handles.last++
		handles.open[handles.last], *handle = &entry{object: object}, handles.last
		return nil
	})
}

// createFrom is create for an object that is made by another.
func createFrom[P, T io.Closer](what string, parent C.weft_handle, handle *C.weft_handle, open func(P) (T, error)) C.weft_status {
	return create(handle, func() (object T, err error) {
		err = with(what, parent, func(p P) error {
			object, err = open(p)
			return err
		})
		return object, err
	})
}

// with calls work on a handle's object, which cannot be closed meanwhile.
func with[T io.Closer](what string, handle C.weft_handle, work func(T) error) error {
	handles.Lock()
	e := handles.open[handle]
	handles.Unlock()
	if e == nil {
		return staleHandle(what, handle)
	}
	e.RLock()
	defer e.RUnlock()
	object, ok := e.object.(T)
	if !ok {
		return staleHandle(what, handle)
	}
	return work(object)
}

// use is with for a whole C function.
func use[T io.Closer](what string, handle C.weft_handle, work func(T) error) C.weft_status {
	return call(func() error { return with(what, handle, work) })
}

//export weft_close
func weft_close(handle C.weft_handle) C.weft_status {
	return call(func() error {
		handles.Lock()
		e := handles.open[handle]
		handles.Unlock()
		switch {
		case handle == 0:
			return nil
		case e == nil:
			return staleHandle("object", handle)
		case !e.TryLock():
			return fault.Errorf(weft.ErrBusy, "handle %d is in use on another thread", handle)
		}
		defer e.Unlock()
		if e.object == nil {
			return staleHandle("object", handle)
		}
		err := e.object.Close()
		if !errors.Is(err, weft.ErrBusy) {
			handles.Lock()
			defer handles.Unlock()
			delete(handles.open, handle)
			e.object = nil
		}
		return err
	})
}
