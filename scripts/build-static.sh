#!/usr/bin/env bash
# Builds programs that need no shared library, for clusters whose glibc is older than this machine's.
# usage: build-static.sh [PROGRAM...]     Without names it builds all. They go to target/static.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}

programs=("$@")
if ((${#programs[@]} == 0)); then
  mapfile -t programs < <(basename --suffix .rs driver jobs/*.rs)
fi
mkdir -p "$target/static"
for program in "${programs[@]}"; do
  # Only the last step, linking, differs from an ordinary release build.
  cargo rustc --release --locked --bin "$program" -- -C target-feature=+crt-static -C strip=symbols
  if [[ $(readelf --program-headers "$target/release/$program") == *INTERP* ]]; then
    echo "$program still needs shared libraries" >&2
    exit 1
  fi
  cp "$target/release/$program" "$target/static/"
done
echo "the programs are in $target/static" >&2
