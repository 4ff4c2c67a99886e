"""Gradient times input: how much each input value adds to, or takes from, the log-probability of a report."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

# Half-precision gradients underflow unless they are scaled up, and can overflow when they are.
_SCALES = (2.0**8, 1.0, 2.0**-8)


def gradient(model: nn.Module, logits_of: Callable[[Tensor], Tensor], pixels: Tensor, tokens: list[int]) -> Tensor:
    """`logits_of` gives (1, length, vocabulary). Its last positions predict `tokens`."""
    pixels = pixels.clone().requires_grad_()
    with torch.enable_grad(), _saving_memory(model):
        logits = logits_of(pixels)[0, -len(tokens) :].float()
        loss = nn.functional.cross_entropy(logits, torch.tensor(tokens, device=logits.device), reduction="sum")
        for scale in _SCALES:
            (slopes,) = torch.autograd.grad(scale * loss, pixels, retain_graph=True)
            if slopes.isfinite().all():
                break
    # The bare gradient is largest on flat background, which layer norms magnify.
    return (slopes * pixels.detach()).abs()


@contextmanager
def _saving_memory(model: nn.Module) -> Iterator[None]:
    """Keeps nothing for the weights' gradients, and only the input of each layer from transformers.

    The library's own checkpointing works in training mode alone, which would switch dropout on.
    """
    with ExitStack() as restore:
        for parameter in model.parameters():
            restore.callback(parameter.requires_grad_, parameter.requires_grad)
            parameter.requires_grad_(False)
        for layer in model.modules():
            if isinstance(layer, GradientCheckpointingLayer) and "forward" not in vars(layer):
                vars(layer)["forward"] = partial(checkpoint, layer.forward, use_reentrant=False)
                restore.callback(vars(layer).pop, "forward")
        yield
