package network

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/weft/weft/internal/runtime/snapshot"
)

// snapshots holds the files that a checkpoint's weights lie in. On the Go heap they would stay in memory beside their
// packed forms, and raise the collector's goal by as much again. A program that reads them keeps this alive through release.
type snapshots struct {
	files    []snapshot.Contents
	cleanups []runtime.Cleanup // for a model that is never closed
}

// read returns the bytes of a file. They are writable, and valid until close.
func (s *snapshots) read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	contents, err := snapshot.OfFile(file, info, snapshot.Writable)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	s.files = append(s.files, contents)
	s.cleanups = append(s.cleanups, runtime.AddCleanup(s, func(c snapshot.Contents) { _ = c.Close() }, contents))
	return contents.Data, nil
}

// release lets the pages of a weight leave memory. They stay readable.
func (s *snapshots) release(data []byte) {
	for _, file := range s.files {
		file.Release(data)
	}
}

// close does nothing to nil, or a second time.
func (s *snapshots) close() (err error) {
	if s == nil {
		return nil
	}
	for i, file := range s.files {
		s.cleanups[i].Stop()
		err = errors.Join(err, file.Close())
	}
	*s = snapshots{}
	return err
}
