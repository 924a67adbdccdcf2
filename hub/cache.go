package hub

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/weft/weft/internal/atomicfile"
)

// entry is the paths of a file in the cache, and of the note of what it held when it came.
type entry struct{ file, checksum string }

// describe returns the note for the file as it is now. A CRC costs little beside reading the file.
func (e entry) describe() (string, error) {
	f, err := os.Open(e.file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(sum, f)
	return fmt.Sprintf("weft hub cache, version 1: %d bytes, CRC-32C %08x\n", size, sum.Sum32()), err
}

func (e entry) isWhole() bool {
	noted, _ := os.ReadFile(e.checksum)
	now, err := e.describe()
	return err == nil && now == string(noted)
}

func (e entry) write(fill func(io.Writer) error) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(e.file), 0o777), os.MkdirAll(filepath.Dir(e.checksum), 0o777)); err != nil {
		return err
	} else if err := atomicfile.Write(e.file, fill); err != nil {
		return err
	}
	note, err := e.describe()
	if err != nil {
		return err
	}
	return atomicfile.Write(e.checksum, func(w io.Writer) error { _, err := io.WriteString(w, note); return err })
}
