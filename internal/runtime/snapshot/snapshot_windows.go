package snapshot

import (
	"os"

	"golang.org/x/sys/windows"
)

// createNameless makes a file that goes when this program no longer uses it.
func createNameless(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}

// Release does nothing here: Windows trims a file's unused pages by itself.
func (Contents) Release([]byte) {}
