#!/usr/bin/env bash
# Builds the driver, installs the peers into target/, and runs one benchmark suite.
# Needs Python 3.14, a C++ compiler, GNU time and Debian's liblinear-tools.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! type -P time liblinear-train >/dev/null; then
    if [[ $EUID != 0 ]]; then
        echo "first run: sudo apt-get install time liblinear-tools" >&2
        exit 1
    fi
    apt-get update -qq
    apt-get install -y -qq time liblinear-tools
fi
cargo build --release --bins
[[ -d target/peers ]] || python3 -m venv target/peers
target/peers/bin/pip install --quiet --requirement scripts/benchmarks/requirements.txt
PYTHONPATH=scripts exec target/peers/bin/python -m benchmarks "$@"
