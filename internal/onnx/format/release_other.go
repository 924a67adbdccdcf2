//go:build !unix

package format

// Release does nothing here: the system trims a mapped file's pages by itself.
func (*Model) Release([]byte) {}
