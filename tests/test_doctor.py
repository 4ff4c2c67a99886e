"""radtrack doctor and radtrack scorers, on a machine that is not ready."""

import json
import sys

import pytest


def checks(cli):
    return {check["name"]: check for check in json.loads(cli("doctor", "--json").stdout)["checks"]}


def test_without_torch_each_scorer_names_its_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    found = checks(cli)
    assert "device" not in found and not found["models extra"]["ready"]
    for name in ("bertscore", "chexbert", "radgraph", "ratescore", "green"):
        assert not found[name]["ready"] and f"`radtrack scorers install {name}`" in found[name]["detail"]


def test_a_torch_that_cannot_be_imported_is_a_finding(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "radtrack.loading.devices", None)
    device = checks(cli)["device"]
    assert not device["ready"] and "PyTorch cannot be imported" in device["detail"]


@pytest.mark.parametrize(("name", "way"), [("SembScore", "chexbert"), ("fineradscore", "--judge")])
def test_a_score_without_weights_of_its_own_points_to_what_it_needs(cli, name, way):
    outcome = cli("scorers", "install", name)
    assert outcome.status == 2 and way in outcome.stderr and "ratescore" not in outcome.stderr
