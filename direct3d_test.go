package weft_test

import (
	"os"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/runtime/backend/d3d12/com"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
)

// made takes what a call of Direct3D returns, and gives the object.
func made[T any](object *T, result com.Result) *T {
	if result.Failed() {
		panic(result.String())
	}
	return object
}

func TestPaging(t *testing.T) {
	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		buffer := wefttest.Closing(t, require.Must(d.NewBuffer(4, weft.DeviceMemory)))
		if d.Adapter().Backend != "d3d12" {
			wefttest.Refused(t, buffer.Evict(), weft.ErrUnsupported, "except on d3d12")
			return
		}
		require.NoError(t, buffer.Write(0, []byte("weft")))
		require.NoError(t, buffer.Evict())
		require.NoError(t, buffer.MakeResident())
		got := make([]byte, 4)
		if err := buffer.Read(0, got); err != nil || string(got) != "weft" {
			t.Errorf("it holds %q, %v", got, err)
		}
		mapped := wefttest.Closing(t, require.Must(d.NewBuffer(4, weft.HostMemory)))
		wefttest.Refused(t, mapped.Evict(), weft.ErrInvalid, "not DeviceMemory")
	}, weft.WithMemoryBudget(1<<20))
}

func TestTheCallersOwnDirect3D(t *testing.T) {
	_, err := weft.Open(weft.WithD3D12Device(0, 8))
	wefttest.Refused(t, err, weft.ErrInvalid, "the ID3D12Device is null")
	_, err = weft.Open(weft.WithD3D12Device(0, 0))
	wefttest.Refused(t, err, weft.ErrInvalid, "the ID3D12Device is null")

	wefttest.Each(t, func(t *testing.T, d *weft.Device) {
		if d.Adapter().Backend != "d3d12" {
			_, err := d.ImportD3D12Resource(0)
			wefttest.Refused(t, err, weft.ErrUnsupported, "except on d3d12")
			return
		}
		api := made(com.Query[com.Device](d.NativeHandle()))
		defer com.Release(api)
		for _, queueType := range []com.ListType{com.Direct, com.Compute} {
			queue := made(api.CreateQueue(queueType))
			runOnOwnResource(t, api, queue)
			com.Release(queue)
		}
		refuseWrongObjects(t, d, api)
	})
}

func runOnOwnResource(t *testing.T, api *com.Device, queue *com.Queue) {
	heap := made(api.CreateHeap(com.HeapAlignment, com.CachedHeap))
	defer com.Release(heap)
	own := made(api.CreateBuffer(heap, 64, com.AllowUnorderedAccess))
	defer com.Release(own)
	mapping, _ := own.Map(64)
	clear(mapping)
	device, commandQueue, resource := api.Handle(), queue.Handle(), own.Handle()

	dev, err := weft.Open(weft.WithD3D12Device(device, commandQueue))
	require.NoError(t, err)
	defer func() { require.NoError(t, dev.Close()) }()
	buffer, err := dev.ImportD3D12Resource(resource)
	require.NoError(t, err)
	defer func() { require.NoError(t, buffer.Close()) }()

	again := require.Must(dev.ImportD3D12Resource(resource))
	if dev.NativeHandle() != device || buffer.Size() != 64 || !buffer.Overlaps(again) {
		t.Errorf("the device is %#x of %#x, and the buffer has %d bytes", dev.NativeHandle(), device, buffer.Size())
	}
	require.NoError(t, again.Close())
	wefttest.Refused(t, buffer.Evict(), weft.ErrInvalid, "its owner's")

	// For an input of 1 the shader writes 0, 1, 3 and 3.
	k := require.Must(dev.NewKernel(require.Must(os.ReadFile("shader/testdata/direct3d/flow.cs_5_0.cso")), weft.KernelOptions{}))
	require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"from": []uint32{0, 1}, "to": buffer}))
	require.NoError(t, k.Close())
	if want := []byte{0, 0, 0, 0, 1, 0, 0, 0, 3, 0, 0, 0, 3, 0, 0, 0}; !slices.Equal(mapping[16:32], want) {
		t.Errorf("the caller's own mapping shows %v, want %v", mapping[16:32], want)
	}
}

func refuseWrongObjects(t *testing.T, d *weft.Device, api *com.Device) {
	const copyQueueType = 3
	copies := made(api.CreateQueue(copyQueueType))
	defer com.Release(copies)
	heap := made(api.CreateHeap(com.HeapAlignment, com.DefaultHeap))
	defer com.Release(heap)
	readOnly := made(api.CreateBuffer(heap, 64, 0))
	defer com.Release(readOnly)
	ragged := made(api.CreateBuffer(heap, 63, com.AllowUnorderedAccess))
	defer com.Release(ragged)

	for want, options := range map[string][]weft.Option{
		"a direct or a compute queue": {weft.WithD3D12Device(api.Handle(), copies.Handle())},
		"no ID3D12CommandQueue":       {weft.WithD3D12Device(api.Handle(), heap.Handle())},
		"no ID3D12Device":             {weft.WithD3D12Device(heap.Handle(), 0)},
		"the adapter is cpu":          {weft.WithD3D12Device(api.Handle(), 0), weft.WithAdapter("cpu")},
	} {
		_, err := weft.Open(options...)
		wefttest.Refused(t, err, weft.ErrInvalid, want)
	}
	for want, resource := range map[string]uintptr{
		"null": 0, "no ID3D12Resource": heap.Handle(), "ALLOW_UNORDERED_ACCESS": readOnly.Handle(), "multiple of 4": ragged.Handle(),
	} {
		_, err := d.ImportD3D12Resource(resource)
		wefttest.Refused(t, err, weft.ErrInvalid, want)
	}
}
