package shader_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/shader"
)

const registers = "// Größe\r\n" + `#include "beside.h"
#include "elsewhere.h"
cbuffer C : register(b0) { float c; };
Buffer<float2> t : register(t0);
RWStructuredBuffer<float> u : register(u0);
[numthreads(1, 1, 1)] void scale() { u[0] = c * t[1].y + BESIDE + ELSEWHERE + GIVEN + FLAG; }
`

// eachCompiler runs a test with Slang, and with DXC too where that is installed.
func eachCompiler(t *testing.T, test func(t *testing.T, dir string, options shader.Options)) {
	for _, compiler := range []string{"slangc", "dxc"} {
		_, missing := exec.LookPath(compiler)
		if missing != nil && compiler == "dxc" {
			continue
		}
		t.Run(compiler, func(t *testing.T) {
			if missing != nil {
				t.Skipf("needs %s", compiler)
			}
			dir := filepath.Join(t.TempDir(), "-my shaders")
			require.NoError(t, os.Mkdir(dir, 0o755))
			test(t, dir, shader.Options{Compiler: compiler, Warn: func(string) {}})
		})
	}
}

func TestSourceAsWindowsSavesIt(t *testing.T) {
	eachCompiler(t, func(t *testing.T, dir string, options shader.Options) {
		other, path, warnings := t.TempDir(), filepath.Join(dir, "Scale.HLSL"), ""
		source := require.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(registers)))
		require.NoError(t, errors.Join(os.WriteFile(path, source, 0o644), os.WriteFile(filepath.Join(dir, "beside.h"), []byte("#define BESIDE 100\n"), 0o644),
			os.WriteFile(filepath.Join(other, "elsewhere.h"), []byte("#define ELSEWHERE 1000\n"), 0o644)))
		options.Entry, options.Includes, options.Defines = "scale", []string{other}, map[string]string{"GIVEN": "(2 * 5000)", "FLAG": ""}
		options.Warn = func(message string) { warnings += message }
		code, err := shader.Load(t.Context(), path, options)
		require.NoError(t, err)
		if warnings != "" {
			t.Errorf("the warnings are %q, want none", warnings)
		}
		k, got := newKernel(t, wefttest.Open(t, "cpu"), code, weft.KernelOptions{Entry: "scale"}), []float32{0}
		require.NoError(t, k.Run(t.Context(), [3]int{1, 1, 1}, weft.Args{"b0": float32(10), "t0": []float32{1, 2, 3, 4}, "u0": got}))
		equal(t, "u", got, []float32{11141})
		if b := k.Bindings; b[0].Number == b[1].Number || b[1].Number == b[2].Number || b[0].Number == b[2].Number {
			t.Errorf("the registers collide: %v", b)
		}
	})
}

func TestCompilerErrorsHaveFileAndLine(t *testing.T) {
	eachCompiler(t, func(t *testing.T, dir string, options shader.Options) {
		name := filepath.Join(dir, "bad.hlsl")
		_, err := shader.Compile(t.Context(), name, []byte("[numthreads(1, 1, 1)]\nvoid main() {\n  half h = missing;\n}\n"), options)
		if e, ok := errors.AsType[*shader.CompileError](err); !ok || e.File != name || e.Line != 3 || !strings.Contains(e.Output, "missing") {
			t.Errorf("the error is %#v", err)
		}
	})
}

func TestMacrosCannotChangeAModule(t *testing.T) {
	_, err := shader.Load(t.Context(), "testdata/features/affine.glslang.spv", shader.Options{Defines: map[string]string{"N": "2"}})
	wefttest.Refused(t, err, nil, "compiled already")
	_, err = shader.Load(t.Context(), "testdata/features/affine.glslang.spv", shader.Options{Flags: []string{"-Zpr"}})
	wefttest.Refused(t, err, nil, "compiled already")
}

func TestEntryPointOfGLSL(t *testing.T) {
	_, err := shader.Compile(t.Context(), "a.comp", nil, shader.Options{Entry: "other"})
	wefttest.Refused(t, err, nil, "always main")
}

func TestMissingCompilerSaysHowToGetOne(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("WEFT_HLSL_COMPILER", "")
	_, err := shader.Compile(t.Context(), "a.hlsl", nil, shader.Options{})
	wefttest.Refused(t, err, shader.ErrNoCompiler, "install dxc or slangc")
}

func TestGlslangIsNotUsedForHLSL(t *testing.T) {
	_, err := shader.Compile(t.Context(), "a.hlsl", nil, shader.Options{Compiler: "glslangValidator"})
	wefttest.Refused(t, err, shader.ErrNoCompiler, "miscompiles HLSL", "install dxc or slangc")
}

// runOnce runs one group of a module on the processor.
func runOnce(t *testing.T, code []byte, args weft.Args) {
	t.Helper()
	require.NoError(t, newKernel(t, wefttest.Open(t, "cpu"), code, weft.KernelOptions{}).Run(t.Context(), oneGroup, args))
}

func TestFlagsReachTheCompiler(t *testing.T) {
	eachCompiler(t, func(t *testing.T, _ string, options shader.Options) {
		options.Flags = []string{"-Zpr", "-HV", "2021"}
		options.Enable16BitTypes = true
		code, err := shader.Load(t.Context(), "testdata/hlsl/flags.hlsl", options)
		require.NoError(t, err)
		got := make([]float32, 2)
		runOnce(t, code, weft.Args{"t0": []float32{0, 1, 2, 3}, "t1": []uint16{0x4500, 0x4600}, "u0": got})
		equal(t, "results", got, []float32{1, 6})

		options.Enable16BitTypes = false
		_, err = shader.Load(t.Context(), "testdata/hlsl/flags.hlsl", options)
		wefttest.Refused(t, err, nil, "float16_t needs 16-bit types")
	})
}

func TestPragmaPackMatrix(t *testing.T) {
	const source = `// A comment may come first.
#pragma pack_matrix(row_major)
StructuredBuffer<float2x2> m;
RWStructuredBuffer<float> result;
[numthreads(1, 1, 1)] void main() { result[0] = m[0]._12; }`
	eachCompiler(t, func(t *testing.T, _ string, options shader.Options) {
		code, err := shader.Compile(t.Context(), "a.hlsl", []byte(source), options)
		require.NoError(t, err)
		got := []float32{0}
		runOnce(t, code, weft.Args{"t0": []float32{11, 12, 21, 22}, "u0": got})
		equal(t, "result", got, []float32{12})
		if options.Compiler == "slangc" {
			_, err = shader.Compile(t.Context(), "a.hlsl", []byte("StructuredBuffer<float2x2> early;\n"+source), options)
			wefttest.Refused(t, err, errors.ErrUnsupported, "pack_matrix")
		}
	})
}

func TestUnusedGLSLBufferCanBeBound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spare.comp")
	require.NoError(t, os.WriteFile(path, []byte(`#version 450
layout(binding = 0) buffer Result { uint result; };
layout(binding = 1) buffer Spare { uint spare; };
void main() { result = 7; }`), 0o644))
	got := []uint32{0}
	runOnce(t, compile(t, path, compilers["optimised"]), weft.Args{"0": got, "1": []uint32{0}})
	equal(t, "result", got, []uint32{7})
}
