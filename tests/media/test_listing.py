"""Listing a directory never skips an image without an error."""

import pytest

from morphnode import MorphError
from morphnode.core.image_files import KNOWN_IMAGE_SUFFIXES, list_image_files
from morphnode.media import IMAGE_SUFFIXES

JPEG_SIGNATURE = b"\xff\xd8\xff\xe0"


def test_every_readable_suffix_is_a_known_image_suffix():
    assert {".jfif", ".jxl", ".psd", ".heic"} <= IMAGE_SUFFIXES <= KNOWN_IMAGE_SUFFIXES


@pytest.mark.parametrize("name", ["b.HEIC", "b.xcf", "b.CR3", "download", "b.jpg_large"])
def test_unreadable_image_is_named(tmp_path, name):
    for path in (tmp_path / "a.jpg", tmp_path / name):
        path.write_bytes(JPEG_SIGNATURE)
    with pytest.raises(MorphError, match=f"Cannot read .*{name}: convert"):
        list_image_files(tmp_path, {".jpg"})


def test_duplicates_and_other_files_are_skipped(tmp_path):
    for name in ("a.jpg", "a.CR3", "a.jpg~", "a.jpg_original", "._a.jpg", "output.jpg"):
        (tmp_path / name).write_bytes(JPEG_SIGNATURE)
    for name in ("a.xmp", "notes.txt", "Thumbs.db"):
        (tmp_path / name).write_text("not an image")
    assert list_image_files(tmp_path, {".jpg"}, {"output.jpg"}) == [tmp_path / "a.jpg"]
