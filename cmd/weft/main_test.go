package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/tensor"
)

// The model gives a*counts + [10 20], and keeps its weights in a file beside it. See testdata/write.py.
const (
	affine      = "testdata/affine/model.onnx"
	givenA      = "--input=a=testdata/affine/test_data_set_0/input_0.pb"
	givenCounts = "--input=a=b/ü: 1=testdata/affine/test_data_set_0/input_1.pb"
)

// call runs a command line on the processor, and fails the test unless it exits with status.
func call(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	t.Setenv("WEFT_DEVICE", "cpu")
	var out, errs strings.Builder
	if got := execute(t.Context(), args, &out, &errs); got != status {
		t.Fatalf("weft %q exited with %d, want %d\n%s%s", args, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("missing %q in\n%s", word, text)
		}
	}
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func saved[T tensor.Element](t *testing.T, values []T, shape ...int) string {
	path := filepath.Join(t.TempDir(), "x=1, y.npy")
	require.NoError(t, tensor.SaveNPY(path, require.Must(tensor.FromSlice(values, shape...))))
	return path
}

func TestSeedRepeatsRandomOperators(t *testing.T) {
	x := "--input=x=" + saved(t, []float32{1, 2, 3}, 3)
	run := func(flags ...string) string {
		out, _ := call(t, 0, append([]string{"run", "../../onnx/testdata/corners/noise.onnx", x}, flags...)...)
		return out
	}
	seeded := run("--seed=0")
	unseeded := run()
	if seeded != run("--seed=0") || unseeded == run() {
		t.Errorf("with a seed:\n%s\nwithout:\n%s", seeded, unseeded)
	}
}

func firstOutput(folder string) *tensor.Tensor {
	return require.Must(tensor.LoadNPY(filepath.Join(folder, "output_0.npy")))
}

func TestRunConvertsInputsWithANote(t *testing.T) {
	out := filepath.Join(t.TempDir(), "new", "folder")
	stdout, stderr := call(t, 0, "run", affine, "--out", out, "-i", "a="+saved(t, []float64{0.5, 2}, 1, 2), "-i", "a=b/ü: 1="+saved(t, []int32{4}, 1, 1))
	mentions(t, stdout, "float32[1 2]{12 28}", "min 12, mean 20, max 28 at 1")
	mentions(t, stderr, "from float64 to float32", "from int32 to int64")
	wefttest.Holds(t, firstOutput(out), []float64{12, 28}, 1, 2)
}

func TestRunDownloadsAModelWithItsExternalData(t *testing.T) {
	server := httptest.NewServer(http.StripPrefix("/owner/repo/resolve/main/", http.FileServerFS(fstest.MapFS{
		"affine/model.onnx": {Data: bytes.Replace(require.Must(os.ReadFile(affine)), []byte("weights.bin"), []byte("./sub/w.bin"), 1)},
		"affine/sub/w.bin":  {Data: require.Must(os.ReadFile("testdata/affine/weights.bin"))},
	})))
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	stdout, stderr := call(t, 0, "run", "hf://owner/repo/affine/model.onnx", givenA, givenCounts)
	mentions(t, stdout, "{12 24 19 32}")
	mentions(t, stderr, "w.bin", "100%")
	server.Close()
	call(t, 0, "run", "hf://owner/repo/affine/model.onnx", givenA, givenCounts)
}

func TestFailuresNameTheThingAndWhatWasExpected(t *testing.T) {
	truncated := filepath.Join(t.TempDir(), "cut.onnx")
	require.NoError(t, os.WriteFile(truncated, require.Must(os.ReadFile(affine))[:100], 0o600))
	type failure struct{ args, words []string }
	failures := []failure{
		{[]string{"run", "testdata/foreign.onnx"}, []string{"Frobnicate", "Twiddle", "not supported"}},
		{[]string{"run", affine, givenA}, []string{`"a=b/ü: 1"`, "missing", "int64[rows 1]"}},
		{[]string{"run", affine, givenCounts, "-i", "a=" + saved(t, []float32{1, 2, 3}, 1, 3)}, []string{`"a"`, "float32[1 3]", "float32[rows 2]"}},
		{[]string{"run", affine, givenA, "-i", "a=b/ü: 1=" + saved(t, []float32{1, 2.5}, 2, 1)}, []string{`"a=b/ü: 1"`, "2.5", "int64"}},
		{[]string{"run", affine, "-i", "b=x.npy"}, []string{`no input "b"`, `"a" (float32[rows 2])`}},
		{[]string{"run", affine, "-i", "a=" + affine}, []string{affine, "not a .npy file"}},
		{[]string{"run", truncated}, []string{truncated, "truncated"}},
		{[]string{"run", "nowhere.onnx"}, []string{"nowhere.onnx"}},
		{[]string{"run", affine, "--device", "cpu:1"}, []string{"cpu:1", "cpu:0"}},
		{[]string{"bench", affine, "--dim", "row=2"}, []string{"row=2", `"rows"`}},
		{[]string{"bench", affine, "--dim", "rows=3", givenA}, []string{"rows=3", "float32[2 2]"}},
		{[]string{"bench", affine, "--dim", "rows=99999999999"}, []string{"too large"}},
		{[]string{"verify", t.TempDir()}, []string{"holds no case"}},
	}
	_, missing := weft.Adapters()
	for name, why := range missing {
		failures = append(failures, failure{[]string{"run", affine, "--device", name}, []string{name + " is not available", why.Error()}})
	}
	for _, f := range failures {
		stdout, stderr := call(t, 1, f.args...)
		if mentions(t, stderr, f.words...); stdout != "" {
			t.Errorf("weft %q printed %q", f.args, stdout)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	for _, args := range [][]string{
		{}, {"fly"}, {"run"}, {"run", affine, "extra"}, {"run", affine, "--fast"}, {"run", affine, "-i", "x.npy"}, {"run", affine, givenA, givenA},
		{"run", affine, "--device", "gpu"}, {"run", affine, "--threads", "-1"}, {"bench", affine, "--runs", "0"}, {"bench", affine, "--dim", "rows"},
		{"inspect", affine, "--dot", "--kernels"}, {"ops", "--level", "9_9"}, {"verify"},
	} {
		_, stderr := call(t, 2, args...)
		mentions(t, stderr, "weft")
	}
}

func TestBench(t *testing.T) {
	out := t.TempDir()
	trace := filepath.Join(out, "trace.json")
	stdout, _ := call(t, 0, "bench", affine, givenA, "--json", "--runs", "4", "--threads", "1", "--out", out, "--profile", "--trace", trace)
	mentions(t, stdout, `"median_ms"`, `"first_result_ms"`, `"kernels": 1`, `"runs": 4`, `"gb_per_s"`)
	wefttest.Holds(t, firstOutput(out), []float64{11, 22, 13, 24}, 2, 2)
	events := decoded[struct{ TraceEvents []struct{ Ph string } }](t, string(require.Must(os.ReadFile(trace)))).TraceEvents
	if decoded[benchReport](t, stdout).FirstResultMS <= 0 || len(events) != 2 || events[1].Ph != "X" {
		t.Errorf("got %s and the events %v", stdout, events)
	}
	stdout, _ = call(t, 0, "bench", affine, "--dim", "rows=5", "--runs", "1", "--out", out, "--profile")
	mentions(t, stdout+firstOutput(out).String(), "GFLOP/s", "over 1 runs", "float32[5 2]{10.")
}

func TestVerify(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"good", "nested/wrong", "nested/unsupported"} {
		require.NoError(t, os.CopyFS(filepath.Join(folder, name), os.DirFS("testdata/affine")))
	}
	stdout, _ := call(t, 0, "verify", folder)
	mentions(t, stdout, "3 passed, 0 failed\n")
	require.NoError(t,
		os.WriteFile(filepath.Join(folder, "nested/wrong/weights.bin"), make([]byte, 8), 0o600),
		os.WriteFile(filepath.Join(folder, "nested/unsupported/model.onnx"), require.Must(os.ReadFile("testdata/foreign.onnx")), 0o600),
		os.WriteFile(filepath.Join(folder, "cut.json"), []byte(`[{"name":`), 0o600))
	stdout, stderr := call(t, 1, "verify", folder)
	if mentions(t, stdout, "wrong: ", "Frobnicate", "cut.json"); !strings.HasSuffix(stdout, "\n1 passed, 3 failed\n") || stderr != "" {
		t.Errorf("got %s%s", stdout, stderr)
	}
}

func TestInspect(t *testing.T) {
	stdout, _ := call(t, 0, "inspect", "testdata/foreign.onnx")
	before, unsupported, _ := strings.Cut(stdout, "Unsupported")
	mentions(t, before, "float32[rows 2]", "ai.onnx")
	mentions(t, unsupported, "Frobnicate", "Twiddle")
	stdout, _ = call(t, 0, "inspect", affine, "--kernels", "--dim", "rows=8")
	mentions(t, stdout, "Unsupported\n  none", "kernel 0")
	stdout, _ = call(t, 0, "inspect", affine, "--dot")
	mentions(t, stdout, `label="Add\nadd\"]; evil -> node\nfloat32[2]"]`, `say \"y\" \\N &amp; <b>`, "n4 -> n5;")
}

func TestDevicesAndOps(t *testing.T) {
	stdout, _ := call(t, 0, "devices")
	mentions(t, stdout, "cpu:0", "the default", "reference:0", "cuda", "vulkan", "6_4", "bfloat16")
	stdout, _ = call(t, 0, "devices", "--json")
	for _, row := range decoded[[]deviceRow](t, stdout) {
		if row.Default != (row.ID == "cpu:0") || row.Available == (row.Reason != "") {
			t.Errorf("got %+v", row)
		}
	}
	stdout, _ = call(t, 0, "ops", "--json")
	if all := decoded[[]struct{ Type, Level string }](t, stdout); len(all) != 177 || all[0].Level != "1_0" || !strings.HasPrefix(all[0].Type, "DML_OPERATOR_") {
		t.Errorf("got %d types, from %v", len(all), all[0])
	}
	if stdout, _ = call(t, 0, "ops", "--level", "5_0"); strings.Contains(stdout, "GELU") || !strings.Contains(stdout, "op.Gemm") {
		t.Errorf("level 5_0 has\n%s", stdout)
	}
}
