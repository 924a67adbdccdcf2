# shellcheck shell=bash
python .ci/run_manual.py
