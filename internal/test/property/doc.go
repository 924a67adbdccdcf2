// Package property holds only tests. They build random graphs, and check that
// every device's fused and scheduled kernels agree with plain interpreted ones
// and write nothing outside their buffers.
//
// The seed is fixed. To search further, and to shrink what turns up:
//
//	go test ./internal/test/property -rapid.seed=0 -rapid.checks=2000 -elements=20000
package property
