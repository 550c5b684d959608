#!/bin/sh
# Rebuilds both presets and the U-Net peer. Minutes are of one core, which should have bfloat16 instructions.
set -e
export OPENBLAS_NUM_THREADS=1
$PYTHON -m training.scenes
$PYTHON -m training.sites
$PYTHON -m training.fit network labels --minutes 22 &
$PYTHON -m training.fit unet teacher --minutes 45
wait
$PYTHON -m training.teach teacher
$PYTHON -m training.fit unet peer --start teacher --minutes 41 --rate 0.6 --seed 1 &
$PYTHON -m training.fit network taught --start labels --taught --side 224 --minutes 63 --rate 0.8 --seed 1
wait
$PYTHON -m training.fit unet peer --start peer --mild --minutes 7 --rate 0.12 --seed 4 &
$PYTHON -m training.fit network mild --start taught --taught --mild --side 224 --minutes 7 --rate 0.12 --seed 4
wait
$PYTHON -m training.scout mild
$PYTHON -m training.footprints mild
