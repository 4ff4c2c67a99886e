"""The fgcxr benchmark from files to MLflow. All its data is invented, in the documented layouts."""

import hashlib
import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocoevalcap.cider.cider import Cider
from tiny_models import save_encoder_decoder

import radtrack
from radtrack import InputError
from radtrack.data.fgcxr import authors_split
from radtrack.data.fgcxr_predictions import stream_archive
from radtrack.options import ScoringOptions
from radtrack.records import REGIONS
from radtrack.scoring.splits import benchmark_split

NAMES = [region.replace("_", " ") for region in REGIONS]
QUICK = "bleu_1,cider,fw_iou,l1"


def blob(study, region, side=32):
    y, x = np.mgrid[:side, :side] / side
    centre = (0.15 + 0.1 * region, 0.2 + 0.15 * (study % 5))
    return np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / 0.02)


def sentence(study, name):
    return f"The {name} shows an effusion." if study % 3 == 0 else f"The {name} is clear, as in case {study}."


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    """Twenty studies, of which every fourth comes from REFLACX."""
    folder = tmp_path_factory.mktemp("fg")
    for name in ("images", "heatmaps", "heatmaps_reflacx"):
        (folder / name).mkdir()
    full, metadata = {}, ["id,split,dicom_id"]
    for number in range(20):
        reflacx = number % 4 == 0
        study, dicom = f"P300R{number:06}" if reflacx else f"s{number:02}", f"dicom-{number}"
        metadata += [f"{study},train,{dicom}"] * reflacx
        sentences = [sentence(number, name) for name in NAMES]
        full[study] = {"dicom_id": study if reflacx else dicom, "type": NAMES[::-1], "sentence": sentences[::-1]}
        Image.new("L", (32, 32), 90).save(folder / "images" / f"{dicom}.jpg")
        for index, region in enumerate(REGIONS):
            picture = Image.fromarray((blob(number, index) * 255).astype(np.uint8))
            picture.save(folder / ("heatmaps_reflacx" if reflacx else "heatmaps") / f"{study}_{region}.png")
    (folder / "full.json").write_text(json.dumps(full))
    (folder / "metadata_phase_3.csv").write_text("\n".join(metadata))
    return folder


def split(layout, **options):
    return benchmark_split(ScoringOptions(bench="fgcxr", data=layout, **options))


@pytest.fixture
def authors_files(layout):
    studies = [study.id for study in split(layout).studies]
    rows = [
        {
            "id": f"{study}_{region}",
            "study_id": study,
            "region": name,
            "reference": sentence(int(study[-2:]), name),
            "prediction": f"The {name} is clear.",
        }
        for study in studies
        for region, name in zip(REGIONS, NAMES, strict=True)
    ]
    Path("predictions.json").write_text(json.dumps(rows[::-1]))
    maps = np.array([[blob(int(study[-2:]), index, 24) for index in range(7)] for study in studies], np.float16)
    np.savez_compressed("maps.npz", study_ids=studies[::-1], regions=NAMES, heatmaps=maps[::-1])
    return rows


def test_the_split_follows_the_authors_rule():
    images = {f"s{number}": f"d{number % 2942}" for number in range(2951)}
    splits = authors_split(images)
    assert [list(splits.values()).count(name) for name in ("train", "val", "test")] == [2074, 295, 582]
    ranked = sorted(set(images.values()), key=lambda d: hashlib.sha256(f"fgcxr-clean-v2:{d}".encode()).hexdigest())
    of_image = {}
    for study, image in images.items():
        assert of_image.setdefault(image, splits[study]) == splits[study]
    assert [{of_image[image] for image in part} for part in (ranked[:570], ranked[585:865], ranked[880:])] == [
        {"test"},
        {"val"},
        {"train"},
    ]


def test_a_study_is_seven_regions_or_one_merged_report(layout):
    regions, reports = split(layout, unit="region"), split(layout)
    assert (len(regions.studies), len(reports.studies), len(regions.training().studies)) == (28, 4, 98)
    first = regions.studies[:7]
    assert [study.region for study in first] == list(REGIONS)
    assert {study.patient for study in first} == {f"dicom-{int(reports.ids[0][-2:])}"}
    assert reports.studies[0].reference == " ".join(study.reference for study in first)
    expected = np.max([study.gaze() / study.gaze().max() for study in first], axis=0)
    np.testing.assert_allclose(reports.studies[0].gaze(), expected)


def test_the_authors_files_are_scored_by_region(cli, layout, authors_files):
    arguments = ["predictions.json", "--bench", "fgcxr", "--no-track", "--json"]
    result = cli("score", *arguments, "--data", layout, "--heatmaps", "maps.npz", "--metrics", QUICK).result
    references, predictions = (
        {row["id"]: [row[side].replace(".", " .")] for row in authors_files} for side in ("reference", "prediction")
    )
    mean, each = Cider().compute_score(references, predictions)
    scores = {key: metric["value"] for key, metric in result["metrics"].items()}
    assert (scores["cider"], scores["cider/upper_left"]) == pytest.approx((mean, each[2::7].mean()))
    assert (result["n"], result["metrics"]["l1/heart"]["n"], result["signature"][-11:]) == (28, 4, "unit:region")
    assert scores["l1"] < 0.01
    assert len(set(radtrack.load(result["folder"]).clusters)) == 4

    alone = cli("score", *arguments, "--metrics", "cider").result
    assert (alone["metrics"]["cider/upper_left"]["value"], alone["signature"][-6:]) == (
        scores["cider/upper_left"],
        "region",
    )
    merged = cli(
        "score", *arguments, "--data", layout, "--heatmaps", "maps.npz", "--metrics", QUICK, "--unit", "report"
    )
    assert (merged.result["n"], merged.result["metrics"]["l1"]["value"] < 0.02) == (4, True)
    again = ["score", Path(result["folder"], "predictions.jsonl"), *arguments[1:], "--data", layout, "--unit", "region"]
    assert cli(*again, "--metrics", QUICK).result["metrics"] == result["metrics"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: {**saved, "study_ids": saved["study_ids"][1:], "heatmaps": saved["heatmaps"][1:]}, "7 of 28"),
        (lambda saved: {**saved, "heatmaps": saved["heatmaps"][:, :6]}, "has shape (4, 6, 24, 24)"),
        (lambda saved: {**saved, "heatmaps": saved["heatmaps"] * np.nan}, "NaN"),
        (lambda saved: {**saved, "study_ids": saved["study_ids"].astype(object)}, "pickled"),
        (lambda saved: {**saved, "study_ids": list("abcd")}, "No heatmap has the id"),
    ],
)
def test_bad_heatmaps_are_explained(cli, layout, authors_files, change, message):
    np.savez("bad.npz", **change(dict(np.load("maps.npz"))))
    outcome = cli(
        "score", "predictions.json", "--bench", "fgcxr", "--data", layout, "--heatmaps", "bad.npz", "--metrics", "l1"
    )
    assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr


def test_an_incomplete_layout_is_explained(layout):
    shutil.copytree(layout, "copy")
    Path("copy/heatmaps", f"{next(i for i in split(layout).ids if i[0] == 's')}_left.png").unlink()
    with pytest.raises(InputError, match=r"_left\.png: this gaze map is missing"):
        split("copy")
    Path("copy/metadata_phase_3.csv").unlink()
    with pytest.raises(InputError, match="5 REFLACX studies have no DICOM id"):
        split("copy")


def test_a_generator_with_a_gaze_head_is_logged_with_its_overlays(client, layout, java):
    def write(cases):
        assert all(case.prompt == f"Describe the {case.region.replace('_', ' ')}." for case in cases)
        return [(f"The {case.region} is clear.", blob(0, REGIONS.index(case.region), 24)) for case in cases]

    result = radtrack.evaluate(write, "fgcxr", data=layout, prompt="Describe the {region}.", limit=3, track=True)
    run = client.get_run(result.run_id)
    keys = "bleu_4 meteor rules_f1_example div_2 r_4 self_similarity_2 ngram_recall_4 fg_iou bg_iou ssim psnr l2"
    for key in keys.split():
        assert {key, f"ci/{key}_low", f"{key}/lower_right", f"ci/{key}/lower_right_high"} <= run.data.metrics.keys()
    assert (result.n, result["self_similarity_2"].value) == (21, pytest.approx(1))
    assert (result["ssim"].name, run.data.params["heatmaps.source"]) == ("SSIM (model output)", "model output")
    assert "mean-gaze:training" in result["ssim/mean_gaze"].signature
    copy = Path(client.download_artifacts(result.run_id, ""))
    table = pd.read_json(copy / "overlays.json", orient="split")
    assert all(Image.open(copy / cell["filepath"]).size == (224, 224) for cell in table["difference"])
    assert all((copy / name).is_file() for name in ("regions.png", "overlays/best.png", "overlays/worst.png"))


def test_a_model_must_be_told_its_region(layout):
    save_encoder_decoder("model")
    with pytest.raises(InputError, match="which region"):
        radtrack.evaluate("model", "fgcxr", data=layout, unit="region", metrics="cider")


def test_a_checkpoint_without_a_gaze_head_gets_derived_maps(dataset):
    save_encoder_decoder("model")
    options = {"data": dataset, "views": "frontal", "max_new_tokens": 4}
    radtrack.evaluate("model", "emrrg", metrics="cider", **options)
    result = radtrack.evaluate("model", "fgcxr", metrics="fw_iou", **options)
    assert (result["fw_iou"].name, result.diagnostics["reports_resumed"]) == ("fwIoU (cross-attention)", 12)
    assert result.signature.unit == "report"


def plain(form):
    Path("data").mkdir()
    rows = [{"id": f"s{n}", "report": sentence(n, "lung"), "image_path": f"{n}.png", "split": "test"} for n in range(3)]
    for number, row in enumerate(rows):
        Image.new("L", (32, 32)).save(f"data/{number}.png")
        if form == "column":
            np.save(f"data/gaze-{number}.npy", blob(number, 2))
            row["heatmap"] = f"gaze-{number}.npy"
        elif form == "folder":
            Path("data/heatmaps").mkdir(exist_ok=True)
            Image.fromarray((blob(number, 2) * 65535).astype(np.uint16)).save(f"data/heatmaps/s{number}.png")
    if form == "fixations":
        Path("data/fixations.csv").write_text("id,x,y\n" + "".join(f"s{n},11,{6 + 5 * n}\n" for n in range(3)))
    pd.DataFrame(rows).to_csv("data/manifest.csv", index=False)


@pytest.mark.parametrize("form", ["column", "folder", "fixations"])
def test_a_plain_dataset_brings_its_gaze_in_three_ways(form):
    plain(form)
    studies = split("data").studies
    peaks = [np.unravel_index(study.gaze().argmax(), (32, 32)) for study in studies]
    assert peaks == [(6, 11), (11, 11), (16, 11)]
    truth = {study.id: study.gaze() for study in studies}
    result = radtrack.evaluate(
        lambda cases: [("a", truth[case.id]) for case in cases], "fgcxr", data="data", metrics="l1,psnr,l1/mean_gaze"
    )
    assert (
        result["l1"].value,
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]["psnr"]["value"],
    ) == (0, None)
    assert "other-studies" in result["l1/mean_gaze"].signature


def test_the_mean_gaze_never_holds_a_studys_own_map():
    plain("column")
    for number in range(3):
        np.save(f"data/gaze-{number}.npy", np.pad(np.ones((56, 224)), ((56 * number, 168 - 56 * number), (0, 0))))
    result = radtrack.score(["a"] * 3, data="data", bench="fgcxr", metrics="fg_iou/mean_gaze,l1/mean_gaze")
    assert (result["fg_iou/mean_gaze"].value, result["l1/mean_gaze"].value) == (0, pytest.approx(0.75))


def test_heatmap_scores_are_skipped_without_either_side(java):
    plain("column")
    assert "gave no heatmaps" in radtrack.score(["a"] * 3, data="data", bench="fgcxr").skipped["fw_iou"]
    assert "no expert gaze" in radtrack.score(["a"] * 3, ["b"] * 3, bench="fgcxr").skipped["ssim"]
    with pytest.raises(InputError, match="Cannot compute ssim"):
        radtrack.score(["a"] * 3, data="data", bench="fgcxr", metrics="ssim")
    Path("data/gaze-1.npy").unlink()
    with pytest.raises(InputError, match="names it as the heatmap of s1"):
        split("data")


def test_an_archive_is_read_one_map_at_a_time():
    np.savez_compressed("many.npz", study_ids=np.arange(200), heatmaps=np.ones((200, 224, 224), np.float32))
    tracemalloc.start()
    total = sum(heatmap.mean() for _, heatmap in stream_archive(Path("many.npz")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (total, peak < 10 * 224 * 224 * 4) == (200, True)
