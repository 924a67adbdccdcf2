package format

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weft/weft/internal/test/require"
)

func message(id protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, id, protowire.BytesType), bytes.Join(parts, nil))
}

func number(id protowire.Number, n int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, id, protowire.VarintType), uint64(n))
}

// withConstant returns a model whose one constant is four uint8s, or whatever the fields make of it.
func withConstant(fields ...[]byte) []byte {
	constant := message(5, number(1, 4), number(2, 2), message(8, []byte("w")), bytes.Join(fields, nil))
	return append(message(7, constant, message(12, message(1, []byte("w")))), message(8, number(2, 21))...)
}

func withExternal(entries ...string) []byte {
	fields := [][]byte{number(14, 1)}
	for i := 0; i < len(entries); i += 2 {
		fields = append(fields, message(13, message(1, []byte(entries[i])), message(2, []byte(entries[i+1]))))
	}
	return withConstant(fields...)
}

func refuses(t *testing.T, folder string, data []byte, words string) {
	t.Helper()
	path := filepath.Join(folder, "model.onnx")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	if _, err := Open(path); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), path) {
		t.Errorf("%q gave %v, want %q", data, err, words)
	}
}

func TestFilesThatAreNoModel(t *testing.T) {
	whole, nested := withConstant(message(9, []byte("abcd"))), []byte(nil)
	for range 100 {
		nested = message(1, message(5, message(6, nested)))
	}
	for words, data := range map[string]string{
		"empty":            "",
		"Git LFS":          "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
		"HTML":             "\n\n<!DOCTYPE html><html></html>",
		"PyTorch":          "PK\x03\x04\x00\x00\x08\x08archive/data.pkl",
		"safetensors":      "\x10\x00\x00\x00\x00\x00\x00\x00{\"a\":{}}",
		"but it holds 3":   string(withConstant(message(9, []byte("abc")))),
		"impossible shape": string(withConstant(number(1, 1<<62))),
		"nest more":        string(message(7, nested)),
	} {
		refuses(t, t.TempDir(), []byte(data), words)
	}
	for length := 1; length < len(whole); length++ {
		refuses(t, t.TempDir(), whole[:length], "truncated")
	}
}

func TestExternalDataStaysInside(t *testing.T) {
	root := t.TempDir()
	folder, outside := filepath.Join(root, "model"), filepath.Join(root, "other")
	require.NoError(t, os.Mkdir(folder, 0o700), os.WriteFile(outside, []byte("abcd"), 0o600), os.WriteFile(filepath.Join(folder, "w"), []byte("abcde"), 0o600))
	refuses(t, folder, withExternal("location", "../other"), "outside")
	refuses(t, folder, withExternal("location", outside), "outside")
	refuses(t, folder, withExternal("location", "missing.bin"), "missing.bin")
	refuses(t, folder, withExternal("location", "w", "offset", "2"), "truncated")
	refuses(t, folder, withExternal("location", "w", "offset", "-1"), "offset")
	refuses(t, folder, withExternal("location", "w", "length", "5"), "length")
	link(t, outside, filepath.Join(folder, "link"))
	refuses(t, folder, withExternal("location", "link"), "outside")
}

func link(t *testing.T, target, path string) {
	if err := os.Symlink(target, path); err != nil {
		t.Skipf("needs symbolic links: %v", err)
	}
}

func TestHuggingFaceCache(t *testing.T) {
	root := t.TempDir()
	blobs, snapshot := filepath.Join(root, "blobs"), filepath.Join(root, "snapshots", "main", "onnx")
	require.NoError(t, os.MkdirAll(blobs, 0o700), os.MkdirAll(snapshot, 0o700), os.WriteFile(filepath.Join(blobs, "2"), []byte("abcde"), 0o600),
		os.WriteFile(filepath.Join(blobs, "1"), withExternal("location", "model.onnx_data", "offset", "1"), 0o600))
	link(t, "../../../blobs/1", filepath.Join(snapshot, "model.onnx"))
	link(t, "../../../blobs/2", filepath.Join(snapshot, "model.onnx_data"))
	m, err := Open(filepath.Join(snapshot, "model.onnx"))
	require.NoError(t, err)
	if data := m.Graph.Initializers[0].Data; string(data) != "bcde" {
		t.Errorf("the constant is %q", data)
	}
	require.NoError(t, m.Close())
}

func TestListedElements(t *testing.T) {
	for name, c := range map[string]struct {
		fields [][]byte
		want   string
	}{
		"int16, one by one": {[][]byte{number(2, 5), number(5, -2), number(5, 3)}, "\xfe\xff\x03\x00"},
		"int8, packed":      {[][]byte{number(2, 3), message(5, []byte{1, 2})}, "\x01\x02"},
		"float32, in parts": {[][]byte{number(2, 1), message(4, []byte("abcd")), message(4, []byte("efgh"))}, "abcdefgh"},
	} {
		path := filepath.Join(t.TempDir(), "x.pb")
		require.NoError(t, os.WriteFile(path, bytes.Join(append(c.fields, number(1, 2)), nil), 0o600))
		if x, err := ReadTensorFile(path); err != nil || string(x.Bytes()) != c.want {
			t.Errorf("%s: got %v, %v", name, x, err)
		}
	}
}

func TestReleasedPagesStayReadable(t *testing.T) {
	path, data := filepath.Join(t.TempDir(), "model.onnx"), bytes.Repeat([]byte("abcd"), 1<<16)
	require.NoError(t, os.WriteFile(path, withConstant(number(1, 1<<16), message(9, data)), 0o600))
	m, err := Open(path)
	require.NoError(t, err)
	onHeap := bytes.Clone(data)
	for _, released := range [][]byte{m.Graph.Initializers[0].Data, onHeap} {
		if m.Release(released); !bytes.Equal(released, data) {
			t.Error("released data changed")
		}
	}
	require.NoError(t, m.Close())
}

func TestModelInMemory(t *testing.T) {
	m, err := Parse("embedded", withConstant(message(9, []byte("abcd"))))
	require.NoError(t, err)
	data := m.Graph.Initializers[0].Data
	m.Release(data)
	if require.NoError(t, m.Close()); string(data) != "abcd" {
		t.Errorf("the constant is %q", data)
	}
	if _, err := Parse("embedded", withExternal("location", "file.go")); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "in memory") {
		t.Errorf("external data gave %v", err)
	}
}

func TestExternalFilesAreListedBeforeTheyExist(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.onnx")
	entry := message(13, message(1, []byte("location")), message(2, []byte("branch")))
	inBranch := message(7, message(1, message(5, message(6, message(5, entry)))))
	model := slices.Concat(withExternal("location", "w"), withExternal("location", "w"), inBranch)
	require.NoError(t, os.WriteFile(path, model, 0o600))
	if got := ExternalFiles(path); !slices.Equal(got, []string{"branch", "w"}) {
		t.Errorf("got %q", got)
	}
}
