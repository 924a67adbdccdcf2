package format

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
)

// contents is the bytes of a file, on the Go heap or mapped.
type contents struct {
	data   []byte
	mapped bool
	// backed says that a file holds the bytes too, so that their pages can leave memory and come back.
	backed bool
}

func (c contents) close() error {
	if !c.mapped {
		return nil
	}
	return (*mmap.MMap)(&c.data).Unmap()
}

// mapFile gives the file's own pages, which show whatever is written to it later.
func mapFile(file *os.File, info fs.FileInfo) (contents, error) {
	if info.Size() == 0 {
		return contents{}, nil
	}
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	return contents{data: data, mapped: true, backed: true}, err
}

var errChanged = errors.New("it changed while it was read; load it again once it is whole")

// snapshotFile gives a private copy of the file.
func snapshotFile(file *os.File, before fs.FileInfo) (contents, error) {
	c, err := snapshot(file, before.Size())
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return contents{}, errChanged
	}
	if err != nil {
		return contents{}, err
	}
	after, err := file.Stat()
	if err == nil && (after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime())) {
		err = errChanged
	}
	if err != nil {
		return contents{}, errors.Join(err, c.close())
	}
	return c, nil
}

// mostHeapBytes is the size up to which a copy is too small to be worth a file.
const mostHeapBytes = 1 << 20

// snapshot copies size bytes to where nothing else can reach them. Once weights are packed, only a new variant
// of the model reads them again. So the best place is a temporary file, whose pages need not stay in memory.
func snapshot(source io.ReadSeeker, size int64) (contents, error) {
	if size <= mostHeapBytes {
		data := make([]byte, size)
		_, err := io.ReadFull(source, data)
		return contents{data: data}, err
	}
	if c, err := copyToFile(source, size); err == nil {
		return c, nil
	}
	// Many containers have no temporary folder that can be written, or only a small one.
	if _, err := source.Seek(0, io.SeekStart); err != nil {
		return contents{}, err
	}
	return copyToMemory(source, size)
}

func copyToFile(source io.Reader, size int64) (contents, error) {
	file, err := createNameless(filepath.Join(os.TempDir(), "weft-"+rand.Text()))
	if err != nil {
		return contents{}, err
	}
	defer file.Close() // The mapping keeps it.
	if _, err := io.CopyN(file, source, size); err != nil {
		return contents{}, err
	}
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	return contents{data: data, mapped: true, backed: true}, err
}

// copyToMemory stays off the Go heap, where the copy would raise the collector's goal, and a lack of memory is fatal.
func copyToMemory(source io.Reader, size int64) (contents, error) {
	data, err := mmap.MapRegion(nil, int(size), mmap.RDWR, mmap.ANON, 0)
	if err != nil {
		return contents{}, fmt.Errorf("there is no room for its %d bytes, in %s or in memory: %w", size, os.TempDir(), err)
	}
	c := contents{data: data, mapped: true}
	if _, err := io.ReadFull(source, data); err != nil {
		return contents{}, errors.Join(err, c.close())
	}
	return c, nil
}
