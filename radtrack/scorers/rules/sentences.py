"""Splits terms into sentences, and leaves out those that give the reason for the study."""

from collections.abc import Iterator

from radtrack.scorers.rules.terms import NOUNS, PREPOSITIONS, SEPARATORS, VERBS, Role, Term, role_at, skip

_HEADINGS = frozenset({Role.HISTORY_HEADING, Role.BODY_HEADING, Role.IMPRESSION_HEADING})
_BOUNDARIES = _HEADINGS | {Role.STOP, Role.COLON, Role.LINE_BREAK}
_SENTENCE_START = frozenset({Role.STOP, Role.LINE_BREAK})
# After these, "findings" or "history" is the subject of a sentence.
_CONTINUATIONS = VERBS | PREPOSITIONS | {Role.LINK, Role.OF, Role.WITH}
# A line break next to one of these is only wrapping.
_JOINERS = SEPARATORS | _CONTINUATIONS | {Role.COLON}
_LABEL_WORDS = NOUNS | {Role.PART_ADJECTIVE, Role.AND, Role.OR}


def report_sentences(terms: list[Term]) -> Iterator[list[Term]]:
    """The sentences that describe the image.

    A history runs up to the next heading of the report's body. Without one, nothing shows where the
    description begins, so the history is taken to be one sentence.
    """
    in_history = False
    held: list[list[Term]] = []
    for sentence in _split(terms):
        role = sentence[0].role
        if role in _HEADINGS:
            if role is Role.IMPRESSION_HEADING:
                yield from held[1:]
            in_history, held = role is Role.HISTORY_HEADING, []
        elif in_history:
            held.append(sentence)
        else:
            yield sentence
    yield from held[1:]


def _split(terms: list[Term]) -> Iterator[list[Term]]:
    """Sentences that are not empty. A heading is a sentence of its own."""
    sentence: list[Term] = []
    for index, term in enumerate(terms):
        role = term.role
        if role not in _BOUNDARIES:
            sentence.append(term)
        elif role is Role.STOP:
            yield from filter(None, [sentence])
            sentence = []
        elif role is Role.COLON:
            cut = _label_start(sentence)
            yield from filter(None, [sentence[:cut]])
            sentence = [*sentence[cut:], term] if sentence else []
        elif role is Role.LINE_BREAK:
            if sentence and sentence[-1].role in NOUNS and role_at(terms, index + 1) not in _JOINERS:
                sentence.append(term)
        elif _is_heading(terms, index):
            yield from filter(None, [sentence, [term]])
            sentence = []
    yield from filter(None, [sentence])


def _is_heading(terms: list[Term], index: int) -> bool:
    following = role_at(terms, index + 1)
    if following is Role.COLON:
        return True
    return role_at(terms, index - 1) in _SENTENCE_START and following not in _CONTINUATIONS


def _label_start(sentence: list[Term]) -> int:
    """Where the label before a colon begins: "Pleura" in "Lungs: no opacity Pleura:"."""
    if skip(sentence, len(sentence) - 1, _LABEL_WORDS, -1) < 0:
        return 0
    return len(sentence) - 1
