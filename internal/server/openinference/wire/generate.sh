#!/bin/sh
# Writes inference.pb.go. It needs protoc from "pip install grpcio-tools". The plugin's version is that of go.mod.
set -eu
plugins=$(mktemp -d)
trap 'rm -rf "$plugins"' EXIT
go build -o "$plugins" google.golang.org/protobuf/cmd/protoc-gen-go
python -m grpc_tools.protoc --plugin="$plugins/protoc-gen-go" -I . --go_out="$plugins" --go_opt=paths=source_relative \
  inference.proto
# Any version of protoc gives the same code.
grep -v '^//[[:space:]]*protoc  *v' "$plugins/inference.pb.go" >inference.pb.go
