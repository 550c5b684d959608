#!/bin/sh
# Trains all three presets. A step that was stopped goes on where it was. The minutes are those of one fast core.
set -e
export OPENBLAS_NUM_THREADS=1
$PYTHON -m training.sites
$PYTHON -m training.pack
$PYTHON -m training.fit networks first --minutes 135
$PYTHON -m training.tokens 64
$PYTHON -m training.fit head teacher --start first --minutes 14
$PYTHON -m training.teach teacher
$PYTHON -m training.fit networks second --start first --taught --minutes 35
$PYTHON -m training.tokens 96 --taught
$PYTHON -m training.fit head last --start teacher --minutes 20
$PYTHON -m training.export footprints second
$PYTHON -m training.export precise last
