// Package snapshot makes private copies of a model's files, which later changes to those files cannot reach,
// and whose pages can leave memory once the weights in them are packed.
package snapshot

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

// Access says whether a snapshot may be written. No write reaches the original.
type Access int

// The kinds of access.
const (
	ReadOnly Access = mmap.RDONLY
	Writable Access = mmap.RDWR
)

// Contents is the bytes of a file, on the Go heap or mapped.
type Contents struct {
	Data   []byte
	mapped bool
	// backed says that a file holds the bytes too, so that their pages can leave memory and come back.
	backed bool
}

// Close frees the bytes, which nothing may read again.
func (c Contents) Close() error {
	if !c.mapped {
		return nil
	}
	return (*mmap.MMap)(&c.Data).Unmap()
}

// Map gives the file's own pages, which show whatever is written to it later.
func Map(file *os.File, info fs.FileInfo) (Contents, error) {
	if info.Size() == 0 {
		return Contents{}, nil
	}
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	return Contents{Data: data, mapped: true, backed: true}, err
}

var errChanged = errors.New("it changed while it was read; load it again once it is whole")

// OfFile gives a private copy of the file.
func OfFile(file *os.File, before fs.FileInfo, access Access) (Contents, error) {
	c, err := Of(file, before.Size(), access)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Contents{}, errChanged
	}
	if err != nil {
		return Contents{}, err
	}
	after, err := file.Stat()
	if err == nil && (after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime())) {
		err = errChanged
	}
	if err != nil {
		return Contents{}, errors.Join(err, c.Close())
	}
	return c, nil
}

// mostHeapBytes is the size up to which a copy is too small to be worth a file.
const mostHeapBytes = 1 << 20

// Of copies size bytes to where nothing else can reach them. Once weights are packed, only a new variant
// of the model reads them again. So the best place is a temporary file, whose pages need not stay in memory.
func Of(source io.ReadSeeker, size int64, access Access) (Contents, error) {
	if size <= mostHeapBytes {
		data := make([]byte, size)
		_, err := io.ReadFull(source, data)
		return Contents{Data: data}, err
	}
	if c, err := copyToFile(source, size, access); err == nil {
		return c, nil
	}
	// Many containers have no temporary folder that can be written, or only a small one.
	if _, err := source.Seek(0, io.SeekStart); err != nil {
		return Contents{}, err
	}
	return copyToMemory(source, size)
}

func copyToFile(source io.Reader, size int64, access Access) (Contents, error) {
	file, err := createNameless(filepath.Join(os.TempDir(), "weft-"+rand.Text()))
	if err != nil {
		return Contents{}, err
	}
	defer file.Close() // The mapping keeps it.
	if _, err := io.CopyN(file, source, size); err != nil {
		return Contents{}, err
	}
	data, err := mmap.Map(file, int(access), 0)
	return Contents{Data: data, mapped: true, backed: true}, err
}

// copyToMemory stays off the Go heap, where the copy would raise the collector's goal, and a lack of memory is fatal.
func copyToMemory(source io.Reader, size int64) (Contents, error) {
	data, err := mmap.MapRegion(nil, int(size), mmap.RDWR, mmap.ANON, 0)
	if err != nil {
		return Contents{}, fmt.Errorf("there is no room for its %d bytes, in %s or in memory: %w", size, os.TempDir(), err)
	}
	c := Contents{Data: data, mapped: true}
	if _, err := io.ReadFull(source, data); err != nil {
		return Contents{}, errors.Join(err, c.Close())
	}
	return c, nil
}
