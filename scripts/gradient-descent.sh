#!/usr/bin/env bash
# Logistic regression by gradient descent, with one streaming job for each round. See iterate.sh.
#
#   scripts/gradient-descent.sh INPUT MODEL [OPTION of `driver step`]...
exec "$(dirname "$0")/iterate.sh" "${@:1:2}" ${2+--solver gd} "${@:3}"
