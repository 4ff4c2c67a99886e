"""Loads a Hugging Face image-to-text model, with or without a PEFT adapter."""

from dataclasses import replace
from typing import Any

from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoImageProcessor,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoProcessor,
    VisionEncoderDecoderConfig,
)

from radtrack.errors import InputError
from radtrack.hashing import digest
from radtrack.loading.devices import choose_device, choose_dtype, dtype_name
from radtrack.loading.pretrained import (
    check_vocabulary,
    checked_tokenizer,
    load_config,
    load_model,
    load_tokenizer,
    loading,
)
from radtrack.loading.sources import Source, find_source
from radtrack.loading.strict import count_parameters
from radtrack.models.adapters import apply_adapter, base_of, read_adapter
from radtrack.models.base import DEFAULT_PROMPT, Description, Generator, choose_views, refuse_other_options
from radtrack.models.decoding import (
    check_positions,
    resolve_decoding,
    stored_decoding,
    stored_seq2seq_decoding,
)
from radtrack.models.encoder_decoder import EncoderDecoderGenerator
from radtrack.models.vision_language import VisionLanguageGenerator
from radtrack.options import Decoding, ModelOptions

_OPTIONS = {*Decoding.model_fields, "device", "dtype"}


def load_huggingface(source: Source, options: ModelOptions) -> Generator:
    adapter = read_adapter(source) if source.is_adapter else None
    base = find_source(options.base or base_of(adapter, source, "--base")) if adapter else source
    config = load_config(base, options.trust_remote_code)
    auto_class = auto_class_for(config, base)
    encoder_decoder = isinstance(config, VisionEncoderDecoderConfig)
    accepted = _OPTIONS | ({"base"} if adapter else set()) | (set() if encoder_decoder else {"image_splitting"})
    refuse_other_options(options, accepted, f"this {config.model_type} model")
    device = choose_device(options.device)

    model = load_model(auto_class, base, choose_dtype(options.dtype, device), options.trust_remote_code)
    matched = len(model.state_dict()) + (len(adapter.tensors) if adapter else 0)
    if adapter:
        model = apply_adapter(model, adapter)
    model.to(device)
    description = Description(
        family=config.model_type,
        fingerprint=digest([source.fingerprint(), base.fingerprint()]) if adapter else source.fingerprint(),
        views="all",
        prompt=options.prompt,
        settings={"dtype": dtype_name(model.dtype)},
        details={
            "device": str(device),
            "parameters": count_parameters(model),
            "matched_tensors": matched,
            **({"base": base.name, **adapter.details()} if adapter else {}),
        },
        warnings=adapter.warnings() if adapter else (),
        tokenizer=_holder("tokenizer_config.json", source, base),
    )
    build = _encoder_decoder if encoder_decoder else _vision_language
    return build(model, description, _holder("*processor_config.json", source, base), options)


def auto_class_for(config: Any, source: Source) -> Any:
    remote_classes = getattr(config, "auto_map", {})
    if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or "AutoModelForImageTextToText" in remote_classes:
        return AutoModelForImageTextToText
    if "AutoModelForCausalLM" in remote_classes:
        return AutoModelForCausalLM
    raise InputError(
        f"{source.name}: a {config.model_type} model does not write text from images. "
        "Name an image-to-text model, or wrap this one in a plug-in: python:FILE.py:FACTORY."
    )


def _holder(pattern: str, source: Source, base: Source) -> str:
    """An adapter's folder may bring its own tokenizer or processor."""
    return source.name if any(source.folder.glob(pattern)) else base.name


def _encoder_decoder(model: Any, description: Description, processor_name: str, options: ModelOptions) -> Generator:
    with loading(processor_name, "image processor"):
        processor = AutoImageProcessor.from_pretrained(processor_name, trust_remote_code=options.trust_remote_code)
    tokenizer = load_tokenizer(str(description.tokenizer), options.trust_remote_code)
    check_vocabulary(tokenizer, model.config.decoder.vocab_size, tokenizer.name_or_path)
    stored = stored_seq2seq_decoding(model.generation_config)
    positions = getattr(model.config.decoder, "max_position_embeddings", None)
    decoding = resolve_decoding(stored, options)
    if positions and options.max_new_tokens is None:
        decoding["max_new_tokens"] = min(decoding["max_new_tokens"], positions - 1)
    check_positions(model.config.decoder, 1 + decoding["max_new_tokens"])
    views = choose_views(options, ("all", "averaged", "frontal"), "an encoder-decoder")
    description = replace(description, views=views, settings={**description.settings, **decoding})
    return EncoderDecoderGenerator(description, model, processor, tokenizer, decoding)


def _vision_language(model: Any, description: Description, processor_name: str, options: ModelOptions) -> Generator:
    with loading(processor_name, "processor"):
        processor = AutoProcessor.from_pretrained(processor_name, trust_remote_code=options.trust_remote_code)
    if not hasattr(processor, "image_processor") or not hasattr(processor, "tokenizer"):
        raise InputError(f"{processor_name}: it has no processor for images and text. Save one there with the model.")
    checked_tokenizer(processor.tokenizer, processor_name)
    decoding = resolve_decoding(stored_decoding(model.generation_config), options)
    settings = {**description.settings, **decoding}
    if hasattr(processor.image_processor, "do_image_splitting"):
        if options.image_splitting is not None:
            processor.image_processor.do_image_splitting = options.image_splitting
        settings["image_splitting"] = processor.image_processor.do_image_splitting
    elif options.image_splitting is not None:
        raise InputError(f"{processor_name}: its processor does not split images. Leave --image-splitting out.")
    chat = bool(processor.chat_template)
    description = replace(
        description,
        views=choose_views(options, ("all", "frontal") if chat else ("frontal",), f"a {description.family} model"),
        prompt=options.prompt or (DEFAULT_PROMPT if chat else None),
        settings=settings,
    )
    return VisionLanguageGenerator(description, model, processor, decoding)
