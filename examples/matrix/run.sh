#!/usr/bin/env bash
# Each matrix operation on two small matrices. Options such as --engine pipes go to the driver.
set -euo pipefail
cd "$(dirname "$0")"

echo "A - 2B:"
driver matrix sum a.mtx b.tsv --factors 1,-2 --format tsv "$@"

echo "The transpose of B:"
driver matrix transpose b.tsv "$@"

echo "AB, by the mapper and the reducer in a pipe:"
matrix-map multiply a.mtx b.tsv | sort | matrix-reduce | sort

echo "The inverse of A times A, which is the identity up to rounding:"
driver matrix inverse a.mtx "$@" | driver matrix multiply - a.mtx --format tsv "$@"
