"""CheXbert's network: a stock BERT whose last [CLS] state feeds one linear head per finding."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer
from torch import Tensor, nn
from transformers import BertConfig, BertModel
from transformers.initialization import no_init_weights

from radtrack.errors import InputError
from radtrack.loading.devices import choose_device
from radtrack.loading.pretrained import loading
from radtrack.loading.strict import check_finite, load_tensors, without_wrappers
from radtrack.loading.torch_files import read_torch_file

_HEAD_SIZES = (*[4] * 13, 2)
_MOST_TOKENS = 512
_TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16384, "mps": 4096}


class ChexbertNetwork(nn.Module):
    def __init__(self, checkpoint: Path, encoder: Path, device: str) -> None:
        """`encoder` holds bert-base-uncased's configuration and vocabulary."""
        super().__init__()
        self._device = choose_device(device)
        with loading(str(encoder), "configuration and vocabulary"), no_init_weights():
            config = BertConfig.from_json_file(encoder / "config.json")
            self.bert = BertModel(config)
            self._tokenizer = BertWordPieceTokenizer(str(encoder / "vocab.txt"), lowercase=True)
        if self._tokenizer.get_vocab_size() != config.vocab_size:
            raise InputError(f"{encoder}: vocab.txt does not fit config.json. Take both from bert-base-uncased.")
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self.linear_heads = nn.ModuleList(nn.Linear(config.hidden_size, size) for size in _HEAD_SIZES)
        tensors = _saved_tensors(checkpoint)
        load_tensors(self, tensors, str(checkpoint), cause="This is not the published chexbert.pth.")
        check_finite(str(checkpoint), tensors)
        self.eval().to(self._device)

    def read(self, texts: Sequence[str]) -> Iterator[tuple[str, NDArray[np.uint8], NDArray[np.float32]]]:
        """Each text with its 14 classes and its embedding, longest first, so that batches need little padding."""
        cleaned = [" ".join(text.encode(errors="replace").decode().split()) for text in texts]
        ids = {text: each.ids for text, each in zip(texts, self._tokenizer.encode_batch(cleaned), strict=True)}
        ordered, start = sorted(ids, key=lambda text: -len(ids[text])), 0
        while start < len(ordered):
            size = _TOKENS_PER_BATCH[self._device.type] // len(ids[ordered[start]])
            batch = ordered[start : start + size]
            classes, embeddings = self._classify([ids[text] for text in batch])
            yield from zip(batch, classes.to("cpu", torch.uint8).numpy(), embeddings.cpu().numpy(), strict=True)
            start += size

    @torch.inference_mode()
    def _classify(self, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        ids = nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        # A caller's training loop may have switched mixed precision on.
        with torch.autocast(self._device.type, enabled=False):
            states = self.bert(ids.to(self._device), attention_mask=mask.to(self._device)).last_hidden_state[:, 0]
            return torch.stack([head(states).argmax(dim=1) for head in self.linear_heads], dim=1), states


def _saved_tensors(checkpoint: Path) -> dict[str, Tensor]:
    saved = read_torch_file(checkpoint)
    tensors = saved.get("model_state_dict", saved) if isinstance(saved, Mapping) else None
    if not isinstance(tensors, Mapping) or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise InputError(f"{checkpoint}: it holds no model_state_dict. This is not the published chexbert.pth.")
    return without_wrappers(tensors)
