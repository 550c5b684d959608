#!/bin/sh
# Trains all three presets. A step that was stopped goes on where it was. The minutes are those of one core.
set -e
export OPENBLAS_NUM_THREADS=1
$PYTHON -m training.sites
$PYTHON -m training.pack
$PYTHON -m training.fit networks first --minutes 300
# The head's crops are encoded where this network sees a chance of a building.
$PYTHON -m training.export footprints first
$PYTHON -m training.tokens 70
$PYTHON -m training.fit head teacher --start first --minutes 110
$PYTHON -m training.teach teacher california
$PYTHON -m training.fit networks second --start first --taught --rate 0.3 --minutes 130
$PYTHON -m training.export footprints second
$PYTHON -m training.export precise teacher
