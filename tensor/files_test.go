package tensor_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/runtime/devicetensor"
	"github.com/weft/weft/internal/test/require"
	"github.com/weft/weft/tensor"
)

// written is what testdata/write.py put in each file.
var written = map[string]string{
	"float16":            "float16[2 3 4]{0 0.25 0.5 0.75 1 1.25 1.5 1.75 ... 5 5.25 5.5 5.75}",
	"fortran":            "int16[2 3 4]{0 1 2 3 4 5 6 7 ... 20 21 22 23}",
	"big_endian":         "float64[2 3 4]{0 1 2 3 4 5 6 7 ... 20 21 22 23}",
	"big_endian_fortran": "uint32[2 3 4]{0 1 2 3 4 5 6 7 ... 20 21 22 23}",
	"version2":           "uint8[2 3 4]{0 1 2 3 4 5 6 7 ... 20 21 22 23}",
	"scalar":             "int64[]{-9223372036854775807}",
	"empty":              "float32[0 3]{}",
	"bool":               "bool[3]{true false true}",
}

func TestReadsWhatNumpyWrote(t *testing.T) {
	for name, want := range written {
		if x, err := tensor.LoadNPY("testdata/" + name + ".npy"); x.String() != want {
			t.Errorf("%s: got %v, %v; want %s", name, x, err, want)
		}
	}
}

func TestWritesWhatNumpyWrote(t *testing.T) {
	for _, name := range []string{"float16", "scalar", "empty", "bool"} {
		want := require.Must(os.ReadFile("testdata/" + name + ".npy"))
		var got bytes.Buffer
		if err := tensor.WriteNPY(&got, require.Must(tensor.ReadNPY(bytes.NewReader(want)))); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("%s: got %q, %v\nwant %q", name, &got, err, want)
		}
	}
}

func TestWidensTypesThatNumpyLacks(t *testing.T) {
	for narrow, want := range map[tensor.DType]string{tensor.BFloat16: "float32[3]{-8 0 7}", tensor.Int4: "int8[3]{-8 0 7}"} {
		path := filepath.Join(t.TempDir(), "x.npy")
		if err := tensor.SaveNPY(path, require.Must(tensor.Vector[int8](-8, 0, 7).Convert(narrow))); err != nil {
			t.Fatal(err)
		}
		if got := require.Must(tensor.LoadNPY(path)).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNamesWhatIsWrongWithAFile(t *testing.T) {
	good := require.Must(os.ReadFile("testdata/float16.npy"))
	for want, file := range map[string][]byte{
		`"<c8"`:                  require.Must(os.ReadFile("testdata/complex.npy")),
		"one plain element type": require.Must(os.ReadFile("testdata/structured.npy")),
		".npz":                   require.Must(os.ReadFile("testdata/archive.npz")),
		"takes 48 bytes, and 47": good[:len(good)-1],
		"48 bytes, not 49":       append(slices.Clip(good), 0),
		"header takes":           good[:40],
		`starts with "1,2,3"`:    []byte("1,2,3"),
		"more than 2^44":         bytes.Replace(good, []byte("(2, 3, 4), }"+strings.Repeat(" ", 18)), []byte("(4294967296, 4294967296, 4), }"), 1),
	} {
		_, err := tensor.ReadNPY(bytes.NewReader(file))
		expectError(t, err, want)
	}
}

func TestSafetensors(t *testing.T) {
	tensors, metadata, err := tensor.LoadSafetensors("testdata/weights.safetensors")
	path := filepath.Join(t.TempDir(), "copy.safetensors")
	for range 2 { // What Python wrote, and then what was written here.
		if err != nil || len(tensors) != 4 || metadata["step"] != "7" {
			t.Fatalf("got %v, %v, %v", tensors, metadata, err)
		}
		for name, x := range tensors {
			if want := written[strings.TrimPrefix(name, "layer/")]; x.String() != want {
				t.Errorf("%s: got %v, want %s", name, x, want)
			}
		}
		if err := tensor.SaveSafetensors(path, tensors, metadata); err != nil {
			t.Fatal(err)
		}
		tensors, metadata, err = tensor.LoadSafetensors(path)
	}
}

// testdata/shards.py wrote the files of these two tests.
func TestShardedSafetensors(t *testing.T) {
	const index = "model.safetensors.index.json"
	tensors, metadata, err := tensor.LoadSafetensors("testdata/sharded/" + index)
	const want = "map[a:float32[4]{0 1 2 3} b:int64[2]{7 -8} c:bfloat16[2]{0.5 2}]"
	if fmt.Sprint(tensors) != want || metadata["format"] != "pt" {
		t.Errorf("got %v, %v, %v", tensors, metadata, err)
	}
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/sharded")))
	for shard, want := range map[string]string{
		"../model.safetensors":             "outside its folder",
		"gone.safetensors":                 "gone.safetensors",
		"model-00002-of-00002.safetensors": "does not hold it",
		index:                              "not a whole safetensors file",
	} {
		path := filepath.Join(folder, index)
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "\xef\xbb\xbf{\"weight_map\": {\"a\": %q}}", shard), 0o600))
		_, _, err := tensor.LoadSafetensors(path)
		expectError(t, err, want)
	}
}

func TestATypeThatWeftLacksIsNamed(t *testing.T) {
	for file, want := range map[string]string{"complex": `has the element type "C64"`} {
		_, _, err := tensor.LoadSafetensors("testdata/" + file + ".safetensors")
		if expectError(t, err, want); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%v is not ErrUnsupported", err)
		}
	}
}

func TestFailedSaveKeepsTheOldFile(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "x")
	if err := tensor.SaveNPY(path, tensor.Scalar(true)); err != nil {
		t.Fatal(err)
	}
	unreadable := devicetensor.New(tensor.Float32, []int{1}, &fakeStorage{closed: true})
	expectError(t, tensor.SaveNPY(path, unreadable), "closed")
	expectError(t, tensor.SaveSafetensors(path, map[string]*tensor.Tensor{"w": unreadable}, nil), `"w"`)
	if x, left := require.Must(tensor.LoadNPY(path)), require.Must(os.ReadDir(folder)); x.String() != "bool[]{true}" || len(left) != 1 {
		t.Errorf("got %v and the files %v", x, left)
	}
}

func TestDamagedFilesAreReadOrRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "damaged")
	samples := [][]byte{require.Must(os.ReadFile("testdata/big_endian_fortran.npy")), require.Must(os.ReadFile("testdata/weights.safetensors"))}
	rapid.Check(t, func(t *rapid.T) {
		file := slices.Clone(rapid.SampledFrom(samples).Draw(t, "file"))
		file[rapid.IntRange(0, len(file)-1).Draw(t, "at")] = rapid.SampledFrom([]byte("\x00\xff-019,[]()\"")).Draw(t, "byte")
		if err := os.WriteFile(path, file[:len(file)-rapid.SampledFrom([]int{0, 0, 1, 100, len(file) - 5}).Draw(t, "cut")], 0o600); err != nil {
			t.Fatal(err)
		}
		tensors, _, _ := tensor.LoadSafetensors(path)
		if x, err := tensor.LoadNPY(path); err == nil {
			tensors = map[string]*tensor.Tensor{"": x}
		}
		for _, x := range tensors {
			if len(x.Bytes()) != x.DType().Bytes(x.Len()) {
				t.Fatalf("%v has %d bytes", x.Desc(), len(x.Bytes()))
			}
		}
	})
}
