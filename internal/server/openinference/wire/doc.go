// Package wire is the gRPC messages of the Open Inference Protocol, generated from inference.proto.
package wire

//go:generate sh generate.sh
