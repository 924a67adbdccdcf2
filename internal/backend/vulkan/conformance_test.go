package vulkan

import (
	"errors"
	"testing"

	"github.com/weft/weft/internal/backend"
	"github.com/weft/weft/internal/backend/backendtest"
)

// open returns a device in the debug mode, if the layers are installed.
func open(t testing.TB, disable string) *device {
	t.Helper()
	driver := Driver{Disable: disable}
	if _, err := (Driver{}).Adapters(); err != nil {
		t.Skip("needs a Vulkan driver:", err)
	}
	_, benchmark := t.(*testing.B)
	d, err := driver.Open(0, backend.Options{Debug: !benchmark})
	if errors.Is(err, ErrNoValidation) {
		d, err = driver.Open(0, backend.Options{})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d.(*device)
}

func TestConformance(t *testing.T) {
	for name, disable := range map[string]string{
		"full": "",
		"bare": "addresses,int64,float16,narrow,shared-views,mapping",
	} {
		t.Run(name, func(t *testing.T) {
			backendtest.Options{FlushesSubnormals: true}.Run(t, open(t, disable))
		})
	}
}
