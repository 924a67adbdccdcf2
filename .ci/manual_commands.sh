# shellcheck shell=bash
# Stands before the manual's commands. Those that take long or need a GPU are checked, and not run.
set -eo pipefail

go() {
  case "$1 $2" in
  "test ./...") ;; # .ci/run has run it.
  "test -c") command go "$@" ;;
  test*) # Without coverage for -fuzz, and without cgo but for -race, the builds are in the cache already.
    [[ $* == *-race* ]] || local -x CGO_ENABLED=0
    command go "${@/%-fuzz/-skip}" -list '^$'
    ;;
  "run ./examples/finetune") command go "$@" -steps 1 -batch 2 ;;
  generate*) command go generate -n "${@:2}" ;;
  *) command go "$@" ;;
  esac
}

python() {
  command python -m py_compile "$1"
  for word in "${@:2}"; do
    [[ $word != --* ]] || grep -qF -- "\"$word\"" "$(dirname "$1")"/*.py
  done
}

pip() { :; } # c-and-python.sh installs weft's own wheel.

compute-sanitizer() { "${@:3}" -test.list '^$'; }
