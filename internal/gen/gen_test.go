package gen

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/shader"
)

func checkCurrent(t *testing.T, files []File, suffix string) {
	for _, f := range files {
		if kept, err := os.ReadFile(f.Path); strings.HasSuffix(f.Path, suffix) && (err != nil || !bytes.Equal(kept, f.Data)) {
			t.Errorf("%s is out of date (%v); run go generate", f.Path, err)
		}
	}
}

func TestGeneratedKernelsAreCurrent(t *testing.T) {
	for _, dir := range []string{"samples", "../../examples/mandelbrot", "../../examples/filter", "../../examples/upscale"} {
		checkCurrent(t, require.Must(Package(t.Context(), dir)), "")
	}
}

func TestShaderWrapperIsCurrent(t *testing.T) {
	if _, err := exec.LookPath("slangc"); err != nil {
		t.Skip("needs slangc")
	}
	// The module depends on the compiler's version, and the wrapper does not.
	checkCurrent(t, require.Must(Shader(t.Context(), "../../examples/nbody/step.hlsl", shader.Options{Compiler: "slangc"})), ".go")
}

func TestEntryOfAModuleIsChecked(t *testing.T) {
	const path = "../../shader/testdata/faults/race.spv"
	_, err := Shader(t.Context(), path, shader.Options{Entry: "other"})
	wefttest.Refused(t, err, nil, `no entry point "other"`)

	files := require.Must(Shader(t.Context(), "samples/language.weft.spv", shader.Options{Entry: "language"}))
	if wrapper := files[len(files)-1].Data; !bytes.Contains(wrapper, []byte(`weft.KernelOptions{Entry: "language"}`)) {
		t.Errorf("the wrapper does not choose the entry point:\n%s", wrapper)
	}
}

func TestAnyTextBecomesAName(t *testing.T) {
	for text, want := range map[string]string{"blur_test": "blurTest", "$Globals": "globals", "3d-noise": "the3dNoise", "type": "theType", "": "the", "a\n*/b": "aB"} {
		if got := identifier(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}
