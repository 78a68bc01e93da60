#!/usr/bin/env bash
# Logistic regression by Newton's method, with one streaming job for each round. See iterate.sh.
#
#   scripts/newton.sh INPUT MODEL [OPTION of `driver step`]...
exec "$(dirname "$0")/iterate.sh" "${@:1:2}" ${2+--solver newton} "${@:3}"
