"""Finds, checks and decodes a dataset's images."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from radtrack.data.delimited import read_delimited
from radtrack.data.fields import FRONTAL_VIEWS
from radtrack.data.split import Split
from radtrack.errors import InputError, examples, first_line
from radtrack.records import Study

logger = logging.getLogger(__name__)

_EXTENSIONS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
_VIEWS_FILE = "images_manifest.csv"


def split_images(split: Split, studies: Sequence[Study], image_folder: Path | None = None) -> list[Study]:
    """`locate_images` for some of a split's studies, wherever its layout keeps the images."""
    if split.unpack:
        split.unpack(studies)
    return locate_images(studies, split.folder or Path(split.source).parent, image_folder)


def locate_images(studies: Sequence[Study], dataset_folder: Path, image_folder: Path | None) -> list[Study]:
    """The studies with the paths of their files, each of which is known to decode."""
    if image_folder and not image_folder.is_dir():
        raise InputError(f"{image_folder}: no such folder. Check --images.")
    if bare := [study.id for study in studies if not study.image_paths]:
        raise InputError(f"{len(bare)} studies list no image ({examples(bare)}). Give each an image_path.")
    roots = [image_folder] if image_folder else [dataset_folder / "images", dataset_folder, dataset_folder / "files"]
    found = {named: _find(named, roots) for study in studies for named in study.image_paths}
    files = {named: file.absolute() for named, file in found.items() if file}
    if missing := [str(named) for named in found if named not in files]:
        raise InputError(
            f"{roots[0]}: {len(missing)} of {len(found)} images are missing ({examples(missing)}). "
            "Add them, or name their folder with --images."
        )
    if renamed := [named for named, file in files.items() if file.name != named.name]:
        logger.info(
            "%d images were found under another extension (%s as %s).", len(renamed), renamed[0], files[renamed[0]].name
        )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(_check, files.values()))
    frontal_images = _frontal_images(dataset_folder / _VIEWS_FILE)
    return [
        replace(
            study,
            image_paths=tuple(files[named] for named in study.image_paths),
            frontal=_frontal(study, frontal_images),
        )
        for study in studies
    ]


def load_image(path: Path) -> Image.Image:
    """The picture as 8-bit RGB."""
    with _opened(path) as image:
        if not image.mode.startswith(("I", "F")):
            return image.convert("RGB")
        if image.mode == "F":
            raise ValueError("floating-point pixels have no agreed range")
        # Pillow's own conversion clips at 255, which turns a 16-bit radiograph white.
        pixels = np.asarray(image, dtype=np.float32)
        white = 4095 if pixels.max() <= 4095 else 65535  # 12-bit detectors often leave the top bits empty
        return Image.fromarray((pixels * (255 / white)).round().clip(0, 255).astype(np.uint8)).convert("RGB")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path}: cannot read this image ({first_line(error)}). Replace it with a PNG or JPEG."
        ) from None


def _check(path: Path) -> None:
    with _opened(path) as image:
        if image.format == "PNG":
            image.verify()  # checksums only, which is far quicker than decoding
        else:
            image.draft("L", (64, 64))
            image.load()


def _find(named: Path, roots: Sequence[Path]) -> Path | None:
    # Some files start each path with a slash although it is relative to the image folder.
    places = [*([named] if named.is_absolute() else []), *(root / named.relative_to(named.anchor) for root in roots)]
    for place in places:
        if place.is_file():
            return place
    others = (
        place.with_name(stem + extension)
        for place in places
        for stem in (place.stem, place.name)
        for lower in _EXTENSIONS
        for extension in (lower, lower.upper())
    )
    return next((other for other in others if other.is_file()), None)


def _frontal_images(views_file: Path) -> set[Path]:
    """Paths without extension, from an optional table with the columns `path` and `projection`."""
    if not views_file.is_file():
        return set()
    rows = [row for _, row in read_delimited(views_file, ["path"])]
    frontal = (row for row in rows if row.get("projection", "").strip().lower() in FRONTAL_VIEWS)
    return {Path(row["path"].strip()).with_suffix("") for row in frontal if row["path"].strip()}


def _frontal(study: Study, frontal_images: set[Path]) -> int | None:
    listed = (index for index, path in enumerate(study.image_paths) if path.with_suffix("") in frontal_images)
    return next(listed, None) if study.frontal is None else study.frontal
