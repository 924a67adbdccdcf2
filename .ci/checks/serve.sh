# shellcheck shell=bash
# Tries weft serve with the real clients, behind nginx and under overload, and deploy/ on a real Kubernetes API server.
# Everything listens on loopback.
tools=$WEFT_CI_TOOLS/serve
[ -x "$tools/programs/bin/kube-apiserver" ] ||
  micromamba create -q -y -p "$tools/programs" -c conda-forge \
    curl etcd kubernetes-client kubernetes-server nginx openssl
# The clients pin their own protobuf, so they get a Python of their own.
[ -x "$tools/python/bin/python" ] || python -m venv "$tools/python"
export PATH="$tools/python/bin:$tools/programs/bin:$tools/bin:$PATH"
python -m pip install --quiet --disable-pip-version-check --no-compile \
  'tritonclient[http,grpc]==2.*' 'kserve==0.21.*' 'openai==3.*' grpcio-tools onnx

go generate ./internal/server/openinference/wire
git diff --exit-code internal/server/openinference/wire/inference.pb.go
go build -o "$tools/bin/weft" ./cmd/weft
go build -o "$tools/bin/weft-load" ./bench/serve

export WEFT_DEVICE=cpu
cd .ci/serve
# Triton's and KServe's clients define the same messages, and so cannot share a process.
for file in test_*.py; do python -B -W ignore::DeprecationWarning -m unittest --verbose "$file"; done
