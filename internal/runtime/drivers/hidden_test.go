package drivers

import (
	"errors"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
)

type listing struct {
	backend.Driver
	name     string
	adapters []backend.Adapter
}

func (l listing) Name() string { return l.name }

func (l listing) Adapters() ([]backend.Adapter, error) {
	if l.adapters == nil {
		return nil, errors.New("no device")
	}
	return l.adapters, nil
}

// What CUDA shows in each case follows the table of environment variables in NVIDIA's CUDA Programming Guide.
func TestAHiddenCardIsNeverTheDefault(t *testing.T) {
	type list = []backend.Adapter
	first := backend.Adapter{Kind: backend.Discrete, Vendor: backend.NVIDIA, UUID: [16]byte{0xab, 1}}
	second := backend.Adapter{Kind: backend.Discrete, Vendor: backend.NVIDIA, UUID: [16]byte{0xcd, 2}}
	intel := backend.Adapter{Kind: backend.Integrated, Vendor: 0x8086}
	software := backend.Adapter{Kind: backend.Software}
	t.Setenv("WEFT_DEVICE", "")
	for _, c := range []struct {
		visible      string
		cuda, vulkan list
		name, want   string
	}{
		{"", nil, list{first, software}, "", "cpu:0"},
		{"-1", nil, list{first}, "", "cpu:0"},
		{"-1,0", nil, list{first}, "", "cpu:0"},
		{"1", nil, list{first}, "", "cpu:0"},
		{"NoDevFiles", nil, list{first, intel}, "", "vulkan:1"},
		{"1", list{second}, list{first, second}, "", "cuda:0"},
		{"1", list{second}, list{first, second}, "vulkan", "vulkan:1"},
		{"", nil, list{first, software}, "vulkan", "vulkan:0"},
		{"1", list{second}, list{first, second}, "vulkan:0", "vulkan:0"},
		// CUDA is not installed, or the cards are too old for it.
		{"0", nil, list{first}, "", "vulkan:0"},
		{"1, 0", nil, list{first, second}, "", "vulkan:0"},
		{"1", nil, list{first, second}, "", "cpu:0"},
		{"GPU-cd020000-00", nil, list{first, second}, "", "vulkan:1"},
	} {
		t.Setenv(visibleVariable, c.visible)
		set := Set{
			listing{name: "cuda", adapters: c.cuda},
			listing{name: "vulkan", adapters: c.vulkan},
			listing{name: "cpu", adapters: list{{Kind: backend.Processor}}},
		}
		if got, err := set.Choose(c.name); err != nil {
			t.Error(err)
		} else if got.ID() != c.want {
			t.Errorf("%s=%q, device %q: got %s, want %s", visibleVariable, c.visible, c.name, got.ID(), c.want)
		}
	}
}
