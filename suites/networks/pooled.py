"""The skeleton for whole graphs."""

from __future__ import annotations

from torch import nn

from suites.networks import blocks
from suites.networks.parts import View, whole
from suites.networks.skeletons import Parts
from suites.networks.stacks import AFTER_A_LAYER, Stack
from suites.runtime.faults import Unsuited


class Pooled(Stack):
    """A network for whole graphs: an embedding, blocks, the readout's pool and a head."""

    is_tied = False

    @property
    def view(self) -> View:
        return whole

    @property
    def _is_residual(self) -> bool:
        return self.settings.residual and self.settings.block == "plain"

    @property
    def _has_learned_skips(self) -> bool:
        return self.settings.skip and self.settings.block == "classic"

    @property
    def _may_end_plainly(self) -> bool:
        return self.has_layers and not self._is_residual and self.settings.block != "plus"

    @property
    def has_skips(self) -> bool:
        return self._is_residual or self._has_learned_skips or self.settings.block == "plus"

    def parts(self, seed: int) -> Parts:
        if self.layer.flat or (self.layer.verified and self.layer.takes("graph")):
            raise Unsuited("its parameters belong to one graph, and this task has many")
        encoder = self._encoder()
        if self.settings.block == "plus":
            body = self.plus_blocks()
        elif self._is_residual:
            body = self.residual_blocks()
        else:
            body = self.plain_blocks(
                self.settings.width, self._has_learned_skips, self.settings.plain_last
            )
        return Parts(encoder, blocks.fuse_relus(body), [self.readout, *self.head()])

    def _encoder(self) -> list[nn.Module]:
        layout, encoded = self.layout, self.layout.encoding_width
        categories = layout.categories and layout.categories + (0,) * encoded
        norm = [blocks.EncodingNorm(encoded)] if encoded else []
        embedding = blocks.Embedded(layout.inputs, categories, self.settings.width)
        return [*norm, embedding, blocks.Dropout(self.settings.input_dropout)]

    def used(self) -> set[str]:
        used = super().used() - {"loops", "raw_features"} | {"pool"}
        if self.settings.block == "classic":
            used = used - {"residual"} | {"skip"}
        elif self.settings.block == "plus":
            used = used - {"residual"} | {"feed_forward"}
        if self._may_end_plainly:
            used.add("plain_last")
        if self.settings.depth or self._is_residual:
            return used
        in_the_head = {"activation"} if self.settings.head_layers else set()
        return used - (AFTER_A_LAYER - in_the_head)

    @property
    def outline(self) -> str:
        if self.has_layers:
            return f"an embedding, {self.settings.block} blocks, a pool and a head"
        return "an embedding, a pool and a head"

    @property
    def description(self) -> str:
        if self.settings.block == "plus":
            body = self.plus_in_words
        elif self._is_residual:
            body = self.blocks_in_words("a residual connection, a linear map")
        else:
            body = self.blocks_in_words("a learned skip" if self._has_learned_skips else "")
        if self._may_end_plainly and self.settings.plain_last:
            body += " (but none after the last)"
        return f"{self.in_order('an embedding', body)}; {self.head_in_words}"
