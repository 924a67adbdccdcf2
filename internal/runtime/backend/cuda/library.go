package cuda

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/weft/weft/internal/runtime/backend"
)

// function is an entry point of the driver.
type function int

const (
	cuInit function = iota
	cuGetErrorString
	cuDriverGetVersion
	cuDeviceGet
	cuDeviceGetCount
	cuDeviceGetName
	cuDeviceGetUuid
	cuDeviceGetAttribute
	cuDeviceTotalMem
	cuDevicePrimaryCtxRetain
	cuDevicePrimaryCtxRelease
	cuCtxPushCurrent
	cuCtxPopCurrent
	cuCtxGetDevice
	cuMemGetInfo
	cuMemAlloc
	cuMemFree
	cuMemHostAlloc
	cuMemFreeHost
	cuMemHostGetDevicePointer
	cuMemcpyAsync
	cuLibraryLoadData
	cuLibraryGetModule
	cuModuleGetFunction
	cuLibraryUnload
	cuFuncSetAttribute
	cuLaunchKernelEx
	cuTensorMapEncodeTiled
	cuStreamCreate
	cuStreamDestroy
	cuStreamQuery
	cuStreamSynchronize
	cuStreamWaitEvent
	cuStreamWriteValue32
	cuStreamBeginCapture
	cuStreamEndCapture
	cuStreamGetCaptureInfo
	cuStreamUpdateCaptureDependencies
	cuThreadExchangeStreamCaptureMode
	cuEventCreate
	cuEventDestroy
	cuEventQuery
	cuEventSynchronize
	cuEventRecordWithFlags
	cuEventElapsedTime
	cuGraphInstantiateWithFlags
	cuGraphLaunch
	cuGraphExecKernelNodeSetParams
	cuGraphDestroy
	cuGraphExecDestroy
	functionCount
)

var symbols = [functionCount]string{
	cuInit: "cuInit", cuGetErrorString: "cuGetErrorString", cuDriverGetVersion: "cuDriverGetVersion",
	cuDeviceGet: "cuDeviceGet", cuDeviceGetCount: "cuDeviceGetCount", cuDeviceGetName: "cuDeviceGetName",
	cuDeviceGetUuid: "cuDeviceGetUuid", cuDeviceGetAttribute: "cuDeviceGetAttribute", cuDeviceTotalMem: "cuDeviceTotalMem_v2",
	cuDevicePrimaryCtxRetain: "cuDevicePrimaryCtxRetain", cuDevicePrimaryCtxRelease: "cuDevicePrimaryCtxRelease_v2",
	cuCtxPushCurrent: "cuCtxPushCurrent_v2", cuCtxPopCurrent: "cuCtxPopCurrent_v2", cuCtxGetDevice: "cuCtxGetDevice",
	cuMemGetInfo: "cuMemGetInfo_v2", cuMemAlloc: "cuMemAlloc_v2", cuMemFree: "cuMemFree_v2",
	cuMemHostAlloc: "cuMemHostAlloc", cuMemFreeHost: "cuMemFreeHost",
	cuMemHostGetDevicePointer: "cuMemHostGetDevicePointer_v2", cuMemcpyAsync: "cuMemcpyAsync",
	cuLibraryLoadData: "cuLibraryLoadData", cuLibraryGetModule: "cuLibraryGetModule",
	cuModuleGetFunction: "cuModuleGetFunction", cuLibraryUnload: "cuLibraryUnload",
	cuFuncSetAttribute: "cuFuncSetAttribute", cuLaunchKernelEx: "cuLaunchKernelEx", cuTensorMapEncodeTiled: "cuTensorMapEncodeTiled",
	cuStreamCreate: "cuStreamCreate", cuStreamDestroy: "cuStreamDestroy_v2", cuStreamQuery: "cuStreamQuery",
	cuStreamSynchronize: "cuStreamSynchronize", cuStreamWaitEvent: "cuStreamWaitEvent", cuStreamWriteValue32: "cuStreamWriteValue32_v2",
	cuStreamBeginCapture: "cuStreamBeginCapture_v2", cuStreamEndCapture: "cuStreamEndCapture",
	cuEventCreate: "cuEventCreate", cuEventDestroy: "cuEventDestroy_v2", cuEventQuery: "cuEventQuery",
	cuEventSynchronize: "cuEventSynchronize", cuEventRecordWithFlags: "cuEventRecordWithFlags", cuEventElapsedTime: "cuEventElapsedTime",
	cuGraphInstantiateWithFlags: "cuGraphInstantiateWithFlags", cuGraphLaunch: "cuGraphLaunch",
	cuStreamGetCaptureInfo: "cuStreamGetCaptureInfo_v2", cuGraphExecKernelNodeSetParams: "cuGraphExecKernelNodeSetParams_v2",
	cuStreamUpdateCaptureDependencies: "cuStreamUpdateCaptureDependencies",
	cuThreadExchangeStreamCaptureMode: "cuThreadExchangeStreamCaptureMode", cuGraphDestroy: "cuGraphDestroy", cuGraphExecDestroy: "cuGraphExecDestroy",
}

const (
	expectedDriver = "an NVIDIA driver of version 525 (CUDA 12.0) or later"
	// overlapVersion is the first whose graphs let a kernel start before the one ahead has ended.
	overlapVersion = 12030
)

// library is the loaded driver.
type library struct {
	enter   func(f function, args []uintptr) status
	version int32 // 1000 times the major version of CUDA, plus 10 times the minor
}

var loadLibrary = sync.OnceValues(func() (*library, error) { return openLibrary(libraryName) })

func openLibrary(name string) (*library, error) {
	find, err := openSharedObject(name)
	if err != nil {
		return nil, fmt.Errorf("cuda: cannot load %s, which comes with %s: %w", name, expectedDriver, err)
	}
	var addresses [functionCount]uintptr
	for f, symbol := range symbols {
		if addresses[f], err = find(symbol); err != nil {
			return nil, fmt.Errorf("cuda: %s has no %s; expected %s", name, symbol, expectedDriver)
		}
	}
	return initialise(func(f function, args []uintptr) status { return status(invoke(addresses[f], args)) })
}

func initialise(enter func(function, []uintptr) status) (*library, error) {
	lib := &library{enter: enter}
	if err := lib.call(cuInit, 0); err != nil {
		return nil, err
	}
	return lib, lib.call(cuDriverGetVersion, uintptr(unsafe.Pointer(&lib.version)))
}

// status is a CUresult.
type status int32

const (
	statusOutOfMemory status = 2
	statusNotReady    status = 600
)

// isSticky reports whether the context is unusable from now on: after a fault in a kernel or in the hardware.
func (s status) isSticky() bool {
	return slices.Contains([]status{4, 214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}, s)
}

// driverError is a call that failed.
type driverError struct {
	function function
	status   status
	text     string
}

func (e *driverError) Error() string {
	return fmt.Sprintf("cuda: %s: %s (error %d)", symbols[e.function], e.text, e.status)
}

func (e *driverError) Is(target error) bool {
	return target == backend.ErrOutOfMemory && e.status == statusOutOfMemory || target == backend.ErrDeviceLost && e.status.isSticky()
}

// call calls the driver. Pointers converted in the argument list stay alive and in place.
//
//go:uintptrescapes
func (l *library) call(f function, args ...uintptr) error {
	return l.check(f, l.enter(f, args))
}

// finished asks cuStreamQuery or cuEventQuery whether work is over. Work that failed is.
func (l *library) finished(query function, handle uintptr) (bool, error) {
	s := l.enter(query, []uintptr{handle})
	if s == statusNotReady {
		return false, nil
	}
	return true, l.check(query, s)
}

func (l *library) check(f function, s status) error {
	if s == 0 {
		return nil
	}
	var text *byte
	if f == cuGetErrorString || l.call(cuGetErrorString, uintptr(s), uintptr(unsafe.Pointer(&text))) != nil {
		return &driverError{f, s, "unknown error"}
	}
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return &driverError{f, s, string(unsafe.Slice(text, length))}
}
