//go:build unix

package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func writeNew(w io.Writer) error { _, err := io.WriteString(w, "new"); return err }

func TestALinkIsFollowedAndAPrivateFileStaysPrivate(t *testing.T) {
	file, link := filepath.Join(t.TempDir(), "file"), filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Symlink(file, link), Write(link, writeNew)); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(file)
	if info, err := os.Stat(file); err != nil || string(data) != "new" || info.Mode() != 0o600 {
		t.Errorf("the file holds %q: %v, %v", data, info, err)
	}
}

func TestAPipeIsWrittenAndNotReplaced(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := unix.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	reader, err := os.OpenFile(pipe, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err = errors.Join(err, Write(pipe, writeNew)); err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if data, err := io.ReadAll(reader); string(data) != "new" {
		t.Errorf("the pipe gave %q, %v", data, err)
	}
}
