"""Reading, writing and validating the guides file."""

import json

import numpy as np
import pytest

from morphnode import MorphError, read_guides, write_guides

# Version 1 of the format, which every later version of morphnode must read the same.
VERSION_1 = """{
  "version": 1,
  "points": [{"name": "œil", "a": [10, 20.5], "b": [30, 40]}],
  "curves": [{"a": [[0, 0], [100, 0]], "b": [[0, 0], [0, 5], [0, 50]], "closed": false}]
}"""

VERSION_2 = """{
  "version": 2,
  "points": [
    {"a": [10.0, 20.5], "b": [30.0, 40.0], "name": "œil", "timing": 0.5, "frame": 3},
    {"a": [1.0, 2.0], "b": [3.0, 4.0], "muted": true, "keys": [{"frame": 9, "b": [5.0, 6.0]}]},
    {"a": [7.0, 7.0], "b": [7.0, 7.0], "follow": false}
  ],
  "curves": [
    {"a": [[0.0, 0.0], [9.0, 0.0], [9.0, 9.0]], "b": [[0.0, 0.0], [0.0, 5.0]], "closed": true}
  ],
  "subject": [
    {"b": [150.0, 10.0], "remove": true, "frame": 2}
  ]
}
"""


def read_content(tmp_path, content):
    (tmp_path / "guides.json").write_bytes(content)
    return read_guides(tmp_path / "guides.json", (100, 100), (200, 50))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_is_read_in_any_encoding_with_crlf(tmp_path, encoding):
    point, *curve = read_content(tmp_path, VERSION_1.replace("\n", "\r\n").encode(encoding))
    assert point == pytest.approx(np.array([[10, 20.5], [30, 40]]), abs=1e-9)
    fractions = np.linspace(0, 1, len(curve))[:, None, None]
    assert len(curve) > 20
    assert np.array(curve) == pytest.approx(fractions * [[100, 0], [0, 50]], abs=1e-4)


def test_version_2_round_trips_timing_keys_and_clicks(tmp_path):
    guides = read_content(tmp_path, VERSION_2.encode())
    eye, muted, pin, curve = guides.pairs
    (click,) = guides.clicks
    assert (eye.name, eye.timing, eye.frame, pin.frame, curve.closed) == ("œil", 0.5, 2, None, True)
    assert [(key.frame, key.side, key.points.tolist()) for key in muted.keys] == [(8, "b", [[5, 6]])]
    assert (click.side, click.point.tolist(), click.remove, click.frame) == ("b", [150, 10], True, 1)
    assert np.array(guides)[:2, 0] == pytest.approx(np.array([[10, 20.5], [7, 7]]), abs=1e-4)
    write_guides(tmp_path / "copy.json", guides)
    assert (tmp_path / "copy.json").read_text(encoding="utf-8") == VERSION_2.replace(": 2,", ": 3,", 1)


@pytest.mark.parametrize(
    ("document", "message_pattern"),
    [
        ({"version": 1, "pionts": []}, "'pionts' is unknown .did you mean 'points'"),
        ({"version": 1, "points": [{"A": [1, 1], "b": [1, 1]}]}, "'points 1.A' is unknown .did you mean 'a'"),
        ({"version": 4, "shapes": []}, "needs a newer morphnode"),
        ({"version": "1"}, "'version' must be an integer from 1 to 3, not '1'"),
        ({"points": []}, "'version' is missing"),
        ([], "the top level must be a JSON object"),
        ({"version": 1, "points": {}}, "'points' must be a list"),
        ({"version": 1, "points": [{"a": [1, "1"], "b": [1, 1]}]}, "'points 1.a 2' must be a finite number"),
        ({"version": 1, "points": [{"a": [1, 1], "b": [1, 51]}]}, "outside B, which is 200x50"),
        ({"version": 1, "points": [{"a": [1, float("nan")], "b": [1, 1]}]}, "must be a finite number"),
        (
            {"version": 1, "curves": [{"a": [[1, 1]], "b": []}]},
            "'curves 1.a' must be a list of at least 2 items",
        ),
        ({"version": 1, "curves": [{"a": [[0, 0]] * 2, "b": [[0, 0]] * 2, "closed": "no"}]}, "true or false"),
        (
            {"version": 2, "points": [{"a": [1, 1], "b": [2, 2], "timing": 3}]},
            "'points 1.timing' must be from -1",
        ),
        (
            {"version": 2, "points": [{"a": [1, 1], "b": [2, 2], "keys": [{"a": [3, 3]}]}]},
            "'points 1.keys 1.frame' is missing",
        ),
        ({"version": 2, "subject": [{"a": [1, 1], "b": [2, 2]}]}, "'subject 1' must have either 'a' or 'b'"),
        (b'{"version": 1, "points": [], "points": []}', "'points' twice"),
        (b'{\n"version": 1,,}', "not valid JSON.*line 2"),
        (b"[" * 100_000, "not JSON"),
        (b" " * 2**21, "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_the_cause(tmp_path, document, message_pattern):
    with pytest.raises(MorphError, match=f"guides.json.* {message_pattern}"):
        read_content(tmp_path, document if isinstance(document, bytes) else json.dumps(document).encode())
