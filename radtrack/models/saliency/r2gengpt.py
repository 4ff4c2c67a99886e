"""Gradient maps for the R2GenGPT family, whose Mamba encoders have no attention to show."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from radtrack.models.base import Case
from radtrack.models.encoded import EncodedImages
from radtrack.models.r2gengpt.generator import PipelineGenerator
from radtrack.models.saliency.gradient import gradient
from radtrack.models.saliency.method import Method, report_tokens


def method_for(generator: PipelineGenerator) -> Method:
    tokenize = partial(report_tokens, generator.network.tokenizer, generator.decoding)
    return Method("gradient", generator.encoder.preprocess, tokenize, partial(_gradient, generator))


def _gradient(generator: PipelineGenerator, case: Case, pixels: Tensor, tokens: list[int]) -> Tensor:
    network = generator.network

    def logits(traced: Tensor) -> Tensor:
        encoder = replace(generator.encoder, preprocess=lambda _: traced)
        (prompt,) = replace(generator, encoder=encoder, encoded=EncodedImages()).prompts([case])
        inputs = torch.cat([prompt, network.embed(tokens[:-1])])[None]
        result: Tensor = network.llama_model(inputs_embeds=inputs, logits_to_keep=len(tokens), use_cache=False).logits
        return result

    return gradient(network, logits, pixels, tokens)
