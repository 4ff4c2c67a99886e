"""Counts of the 1- to 4-grams of whitespace tokens, shared by BLEU and CIDEr."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from radtrack.stats import Array

MAX_ORDER = 4


@dataclass(frozen=True)
class Order:
    """One row per study and one column per n-gram of a given length."""

    predictions: csr_array
    references: csr_array
    document_frequency: Array  # over all of the split's references

    @cached_property
    def clipped(self) -> csr_array:
        """The prediction's counts, up to the reference's."""
        return self.predictions.minimum(self.references)


@dataclass(frozen=True)
class NgramCounts:
    orders: Sequence[Order]
    prediction_lengths: Array
    reference_lengths: Array


def count_ngrams(predictions: Sequence[str], references: Sequence[str], other_references: Sequence[str]) -> NgramCounts:
    studies = len(predictions)
    texts = [text.split() for text in chain(predictions, references, other_references)]
    lengths = np.array([len(words) for words in texts])
    # Not pandas.factorize, which would treat a word as ending at a NUL character.
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys(chain.from_iterable(texts)))}
    words = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(texts)), np.int64, lengths.sum())
    text_of = np.repeat(np.arange(len(texts)), lengths)
    words_left = np.cumsum(lengths)[text_of] - np.arange(len(words))

    orders = []
    starts, grams = np.arange(len(words)), np.zeros_like(words)
    for n in range(1, MAX_ORDER + 1):
        # An n-gram's number comes from that of its first n - 1 words and that of its last word.
        fits = words_left[starts] >= n
        starts = starts[fits]
        grams, distinct = pd.factorize(grams[fits] * len(vocabulary) + words[starts + n - 1])
        counts = coo_array((np.ones(len(starts)), (text_of[starts], grams)), shape=(len(texts), len(distinct))).tocsr()
        frequency = np.bincount(counts.indices[counts.indptr[studies] :], minlength=len(distinct))
        orders.append(Order(counts[:studies], counts[studies : 2 * studies], frequency.astype(float)))
    return NgramCounts(orders, lengths[:studies].astype(float), lengths[studies : 2 * studies].astype(float))
