#!/bin/sh
# Trains both presets. A step that was stopped goes on where it was. The minutes are those of a large GPU; without
# one, set MINUTE to many more.
set -e
export OPENBLAS_NUM_THREADS=1
MINUTE=${MINUTE:-1}
$PYTHON -m training.sites
$PYTHON -m training.pack
$PYTHON -m training.fit heads first --minutes $((2 * MINUTE))
$PYTHON -m training.teach heads first --views 2
$PYTHON -m training.fit heads second --start first --taught --minutes $((6 * MINUTE))
$PYTHON -m training.teach heads second
$PYTHON -m training.fit networks taught --taught --minutes $((12 * MINUTE))
$PYTHON -m training.footprints taught small
