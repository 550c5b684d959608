"""Telling the user, before the work, how long the encoder will take."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..geometry.windows import Window
from ..imagery.ortho import Picture
from ..models.head import HeadModel
from ..progress import Progress
from ..runtime.workers import Workers

#: The estimate rests on at most this many blocks, and on no more than one in `_BLOCKS_PER_SAMPLE`. Set by judgement.
_MAX_SAMPLED_BLOCKS = 64
_BLOCKS_PER_SAMPLE = 2
#: All other work on a block takes as long as the encoder does for this many tokens. Estimated from their arithmetic.
_OVERHEAD_TOKENS = 40
#: From this time on, adapting and then detecting is much the quicker way. Set by judgement.
LONG_SECONDS = 600


def in_words(seconds: float) -> str:
    """Return a rough duration.

    >>> in_words(20), in_words(200), in_words(9000)
    ('under a minute', 'about 4 min', 'about 2.5 h')
    """
    if seconds < 60:
        return "under a minute"
    if seconds < 2 * 3600:
        return f"about {math.ceil(seconds / 60)} min"
    return f"about {seconds / 3600:.1f} h"


def announce_time(
    model: HeadModel, read: Callable[[Window], Picture], blocks: Sequence[Window], workers: Workers, progress: Progress
) -> None:
    """Note the time that a model will take for some blocks, from a sample of them and this machine's speed."""
    count = min(_MAX_SAMPLED_BLOCKS, math.ceil(len(blocks) / _BLOCKS_PER_SAMPLE))
    # At random, since evenly spaced blocks can all fall in one column.
    chosen = np.sort(np.random.default_rng(0).choice(len(blocks), count, replace=False))
    here = Workers(workers.count)
    sample = [blocks[index] for index in chosen]
    tokens = list(here.map(lambda block: model.patches_to_encode(read(block)).sum(), sample, progress.part(0, 0)))
    with here.threads() as (executor, _):
        seconds_per_token = executor.submit(model.opened_encoder.seconds_per_token).result()
    seconds = len(blocks) * (np.mean(tokens) + _OVERHEAD_TOKENS) * seconds_per_token / min(here.cores, len(blocks))
    where = " on this machine alone" if workers.scheduler else ""
    progress.note(f"Expected time{where}: {in_words(seconds)}.")
    if model.guide and seconds > LONG_SECONDS:
        progress.note(
            "Adapt (drf:adapt, or `drf adapt` on the command line) takes a few minutes, and makes a fast model "
            "for this imagery, which learns from precise."
        )
