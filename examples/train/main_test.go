package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/tensor"
)

func TestLearnsAndResumes(t *testing.T) {
	unbroken, resumed := filepath.Join(t.TempDir(), "a.safetensors"), filepath.Join(t.TempDir(), "b.safetensors")
	var out strings.Builder
	for _, run := range []struct {
		checkpoint string
		epochs     int
		least      float64
	}{{unbroken, 4, 0.97}, {resumed, 3, 0.9}, {resumed, 4, 0.97}} {
		out.Reset()
		if accuracy, err := train(t.Context(), run.epochs, run.checkpoint, &out, io.Discard); err != nil || accuracy < run.least {
			t.Fatalf("%+v: accuracy %v, %v", run, accuracy, err)
		}
	}
	if !strings.Contains(out.String(), "after epoch 3\nepoch 4: ") {
		t.Errorf("the last run did not resume:\n%s", &out)
	}
	want, _, _ := tensor.LoadSafetensors(unbroken)
	got, _, err := tensor.LoadSafetensors(resumed)
	if err != nil || len(got) != len(want) {
		t.Fatalf("%d tensors of %d, %v", len(got), len(want), err)
	}
	for name, x := range want {
		if !bytes.Equal(got[name].Bytes(), x.Bytes()) {
			t.Errorf("%s differs after resuming", name)
		}
	}
}

// The release that wrote the file read 341 digits rightly with it, and its third epoch had the loss 0.1444.
func TestResumesFromVersion1(t *testing.T) {
	path := filepath.Join(t.TempDir(), "old.safetensors")
	old, err := os.ReadFile(filepath.Join("testdata", "version1.safetensors"))
	if err := errors.Join(err, os.WriteFile(path, old, 0o600)); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"341 of 360", "epoch 3: loss 0.144"} {
		var out strings.Builder
		if _, err := train(t.Context(), 2+i, path, &out, io.Discard); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("got %v and\n%s\nwant %s", err, &out, want)
		}
	}
}

func TestLeavesOtherFilesAlone(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), "other.safetensors"), map[string]*tensor.Tensor{"w": tensor.Vector[float32](1)}
	for want, metadata := range map[string]map[string]string{"no checkpoint": nil, "another network": {"epoch": "1"}} {
		if err := tensor.SaveSafetensors(path, other, metadata); err != nil {
			t.Fatal(err)
		}
		before, _ := os.ReadFile(path)
		_, err := train(t.Context(), 2, path, io.Discard, io.Discard)
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), want) || !bytes.Equal(before, after) {
			t.Errorf("got %v, want %s and the file as it was", err, want)
		}
	}
}
