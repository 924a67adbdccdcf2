// Package reliability holds the tests of what docs/reliability.md promises about
// concurrency, memory, cancellation and faults. They use the public packages as a
// server would. The flag -long gives them their full lengths.
package reliability
