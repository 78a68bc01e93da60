#!/bin/bash
# Fits the spec NAME on DATA_DIR/train.csv.gz, and prints one score for each row of DATA_DIR/valid.csv.gz.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
if [[ $# -ne 2 || ! -f $here/$1.toml ]]; then
    echo "usage: $0 NAME DATA_DIR, where NAME is one of: $(basename -s .toml -a "$here"/*.toml | xargs)" >&2
    exit 2
fi

# The driver is $DRIVER, or else the one on the path, or else built from this project.
if [[ -n ${DRIVER:-} ]] || command -v driver >/dev/null; then
    driver=("${DRIVER:-driver}")
else
    driver=(cargo run --quiet --release --manifest-path "$here/../../Cargo.toml" --bin driver --)
fi

model=$(mktemp)
trap 'rm -f "$model" "$model.unconverged"' EXIT
"${driver[@]}" train --spec "$here/$1.toml" --input "$2/train.csv.gz" --model "$model"
"${driver[@]}" predict --model "$model" --input "$2/valid.csv.gz"
