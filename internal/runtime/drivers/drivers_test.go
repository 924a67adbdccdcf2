package drivers

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/internal/runtime/backend"
)

type fake struct {
	backend.Driver
	name  string
	kinds []backend.Kind
}

func (f fake) Name() string { return f.name }

func (f fake) Adapters() (adapters []backend.Adapter, err error) {
	for _, kind := range f.kinds {
		adapters = append(adapters, backend.Adapter{Kind: kind})
	}
	if adapters == nil {
		err = errors.New("its library is not installed")
	}
	return adapters, err
}

func TestChoose(t *testing.T) {
	t.Setenv("WEFT_DEVICE", "")
	type kinds = []backend.Kind
	for _, c := range []struct {
		cuda, vulkan kinds
		name, want   string
	}{
		{nil, kinds{backend.Software}, "", "cpu:0"},
		{nil, kinds{backend.Software}, "vulkan", "vulkan:0"},
		{nil, kinds{backend.Software, backend.Integrated, backend.Discrete}, "", "vulkan:2"},
		{nil, kinds{backend.Software, backend.Integrated}, " Vulkan ", "vulkan:1"},
		{kinds{backend.Discrete}, kinds{backend.Discrete}, "", "cuda:0"},
		{kinds{backend.Discrete, backend.Discrete}, nil, "cuda:1", "cuda:1"},
		{kinds{backend.Discrete}, nil, "cuda:1", "the last of cuda is cuda:0"},
		{kinds{backend.Discrete}, nil, "cuda:-1", "expected one of cuda, vulkan, cpu"},
		{nil, kinds{backend.Discrete}, "cuda", "cuda is not available: its library is not installed"},
	} {
		set := Set{fake{name: "cuda", kinds: c.cuda}, fake{name: "vulkan", kinds: c.vulkan}, fake{name: "cpu", kinds: kinds{backend.Processor}}}
		adapter, err := set.Choose(c.name)
		got := fmt.Sprint(err)
		if err == nil {
			got = adapter.ID()
		}
		if !strings.HasSuffix(got, c.want) && (err == nil || !strings.Contains(got, c.want)) {
			t.Errorf("%q among cuda %v and vulkan %v: got %s, want %s", c.name, c.cuda, c.vulkan, got, c.want)
		}
	}
}

func TestDirect3DIsTheDefaultOnlyForAGPUWithNoOtherDriver(t *testing.T) {
	t.Setenv("WEFT_DEVICE", "")
	type list = []backend.Adapter
	radeon := backend.Adapter{Kind: backend.Discrete, Vendor: backend.AMD, Model: 1}
	intel := backend.Adapter{Kind: backend.Integrated, Vendor: 0x8086, Model: 1}
	sameButVirtual := backend.Adapter{Kind: backend.Virtual, Vendor: backend.AMD, Model: 1}
	underWine := backend.Adapter{Kind: backend.Discrete, Vendor: backend.AMD, Model: 2, OverVulkan: true}
	for i, c := range []struct {
		vulkan, d3d12 list
		want          string
	}{
		{nil, list{intel}, "d3d12:0"},
		{list{intel}, list{intel}, "vulkan:0"},
		{list{intel}, list{radeon, intel}, "d3d12:0"},
		{list{sameButVirtual}, list{radeon}, "vulkan:0"},
		{nil, list{{Kind: backend.Software}}, "cpu:0"},
		{nil, list{underWine}, "cpu:0"},
	} {
		set := Set{
			listing{name: "vulkan", adapters: c.vulkan},
			listing{name: "d3d12", adapters: c.d3d12},
			fake{name: "cpu", kinds: []backend.Kind{backend.Processor}},
		}
		if adapter, err := set.Choose(""); err != nil || adapter.ID() != c.want {
			t.Errorf("case %d: got %+v, %v, want %s", i, adapter, err, c.want)
		}
	}
}
