"""Batches for a head on a GPU, with tokens only where detection would compute them."""

from collections.abc import Iterator

import torch
from torch import Tensor

from drf.network.architecture import PATCH, SITE

from .encoder import tokens_of
from .groups import Group
from .torch_network import DEVICE, per_patch

#: This share of the crops is encoded whole, as when a user trains a head, and so that the head learns all ground.
WHOLE_SHARE = 0.3
#: The guide's log-odds from which a patch is kept lie between these. They reach lower than detection's, since the
#: guide makes fewer mistakes on the scenes that it has learned from.
LEVELS = (-5, -2)


@torch.no_grad()
def _guided(batch: list[Tensor], guide: Group) -> list[Tensor]:
    pixels, wanted, weights = batch
    levels = torch.empty(len(pixels), 1, 1, 1, device=DEVICE).uniform_(*LEVELS)
    levels.masked_fill_(torch.rand_like(levels) < WHOLE_SHARE, -torch.inf)
    kept = torch.max_pool2d(per_patch(guide(pixels)["main"]), 3, stride=1, padding=1) > levels
    kept_sites = kept.repeat_interleave(PATCH // SITE, 2).repeat_interleave(PATCH // SITE, 3)
    return [pixels, wanted, weights * kept_sites.permute(0, 2, 3, 1), tokens_of(pixels, kept)]


def guided_batches(batches: Iterator[list[Tensor]], guide: Group) -> Iterator[list[Tensor]]:
    """Yield each batch with its tokens. The patches without any are not learned from."""
    guide.eval()
    return (_guided(batch, guide) for batch in batches)
