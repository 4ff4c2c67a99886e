import pytest
from hypothesis import given
from hypothesis import strategies as st

from radtrack.text import PREPARATIONS, is_prepared, split_sections, vocabulary_cut

CLEANERS = ("r2gen-iu", "r2gen-mimic", "r2gengpt-mimic")
HEADED = "IMPRESSION: Left-sided PICC, AP/PA; size <5 mm."
WRAPPED = "Compared to ___, stable.\nNo edema."


@pytest.mark.parametrize(
    ("names", "report", "expected"),
    [
        (CLEANERS, "1. Tube 3.5 cm above carina. 2. No effusion.", "tube 35 cm above carina . no effusion ."),
        (CLEANERS, "Fracture of T11. Lungs clear.", "fracture of t1lungs clear ."),
        (CLEANERS, "", " ."),
        (CLEANERS, "edema, effusion", "edema effusion ."),
        (CLEANERS, "no edema. no effusion.", "no edema . no effusion ."),
        (CLEANERS, "No edema . No effusion .", "no edema . no effusion  ."),
        (CLEANERS[:2], HEADED, "impression left-sided picc appa size 5 mm ."),
        (CLEANERS[2:], HEADED, "impression : left-sided picc appa size <5 mm ."),
        (CLEANERS[:1], WRAPPED, "compared to  stable\nno edema ."),
        (CLEANERS[1:], WRAPPED, "compared to  stable . no edema ."),
        (["none"], WRAPPED, WRAPPED),
    ],
)
def test_cleaning(names, report, expected):
    assert {PREPARATIONS[name](report) for name in names} == {expected}


@pytest.mark.parametrize("name", CLEANERS)
@pytest.mark.parametrize("text", ["the <unk> is clear . no edema", "a , b .  .", "."])
def test_prepared_text_passes_unchanged(name, text):
    assert PREPARATIONS[name](text) == text


@given(st.sampled_from(CLEANERS), st.text("aB .1.2:_\n,'É", max_size=40))
def test_preparing_twice_changes_nothing(name, report):
    once = PREPARATIONS[name](report)
    assert is_prepared(once)
    assert PREPARATIONS[name](once) == once


def test_vocabulary_cut_keeps_the_first_words_and_hides_rare_ones():
    cut = vocabulary_cut(["a b .", "a c ."], min_count=2, max_words=4)
    assert cut("a b  z . a") == "a <unk> <unk> ."


def test_sections_come_in_either_order():
    assert split_sections("IMPRESSION: Fine. Findings : Clear lungs.") == {
        "impression": "Fine.",
        "findings": "Clear lungs.",
    }
    assert split_sections("No acute findings.") == {}
