"""A failed or interrupted job loses no file and leaves no partial output."""

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from morphnode.model.default import get_default_model_path
from morphnode_cli.app import app
from morphnode_cli.progress import TerminalReporter

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and resource limits")


@pytest.fixture
def start_process(sliding_model):
    """Start `morphnode morph` in a subprocess that first runs `setup_code`."""

    def start_process(arguments, setup_code="", model=sliding_model):
        program = f"{setup_code}\nfrom morphnode_cli.app import main\nmain()"
        command = [sys.executable, "-B", "-c", program, "morph", *arguments.split(), "--model", model]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")

    return start_process


@pytest.fixture
def run_failing_morph(sliding_model):
    """Return the stderr of a job that fails after it has rendered."""

    def run_command(arguments):
        result = CliRunner().invoke(
            app, ["morph", "--mix=linear", "--no-cache", *arguments.split(), "--model", str(sliding_model)]
        )
        assert result.exit_code
        return result.stderr

    return run_command


def list_files():
    return sorted(Path().rglob("*"))


@pytest.mark.parametrize("output_name", ["out/f_##.png", "out/a.mp4", "out/a.gif"])
def test_bad_image_late_in_a_chain_leaves_no_output(run_morph, output_name):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:2000])
    run_morph(f"a.png b.png cut.png -o {output_name} --frames 3", expected_error=r"cut\.png is truncated")


def test_damaged_model_error_names_the_file(run_morph, sliding_model):
    Path("cut.morph").write_bytes(sliding_model.read_bytes()[:500])
    run_morph("a.png b.png -o out/#.png", expected_error=r"cut\.morph is damaged", model="cut.morph")
    run_morph(
        "a.png b.png -o out/#.png",
        expected_error=r"none\.morph: (No such file|File not found)",
        model="none.morph",
    )


def read_files(directory="out"):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


@pytest.fixture
def on_first_frame(monkeypatch):
    """Register an action to run once, when the job has rendered its first frame."""

    def register_action(action):
        actions = [action]
        advance = TerminalReporter.advance_progress
        monkeypatch.setattr(
            TerminalReporter, "advance_progress", lambda self: (actions and actions.pop()(), advance(self))
        )

    return register_action


def test_only_written_names_are_checked_or_replaced(run_morph, read_frames):
    assert "older" not in run_morph("red.png red.png -o out/f_##.png --frames 5")
    run_morph(
        "a.png b.png -o out/f_##.png --frames 2 --start-frame 5", expected_error="f_05.png already exists"
    )
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:2000])
    run_morph("a.png b.png cut.png -o out/f_##.png --frames 2 --overwrite", expected_error="truncated")
    output = run_morph("blue.png blue.png -o out/f_##.png --frames 2 --start-frame 2 --overwrite")
    assert "3 older frames remain beside the new ones, from f_01.png to f_05.png" in output
    run_morph("white.png white.png -o out/f_##.png --frames 2 --start-frame 20")
    assert read_frames()[:, 0, 0, 2].tolist() == [0, 255, 255, 0, 0, 255, 255]


def test_concurrent_jobs_on_one_pattern_keep_all_frames(run_morph, start_process, on_first_frame):
    on_first_frame(
        lambda: start_process("b.png a.png -o out/f_#.png --frames 2 --start-frame 3").communicate()
    )
    run_morph("a.png b.png -o out/f_#.png --frames 2")
    assert sorted(path.name for path in Path("out").iterdir()) == [f"f_{n}.png" for n in range(1, 5)]


@pytest.mark.parametrize(
    ("output_name", "name"), [("f_#.png", "f_2.png"), ("a.mp4", "a.mp4"), ("a.gif", "s.png")]
)
def test_file_created_during_a_job_is_kept_and_the_job_is_recoverable(
    run_failing_morph, on_first_frame, output_name, name
):
    on_first_frame(lambda: Path("out", name).write_bytes(b"theirs"))
    output = run_failing_morph(f"a.png b.png -o out/{output_name} --frames 3 --sheet out/s.png")
    (recovery_directory,) = Path("out").glob("unsaved-*")
    cause = f"{Path('out', name)} appeared while the job ran"
    assert output == f"Error: {cause}, so the finished work is in {recovery_directory}.\n"
    assert read_files() == {name: b"theirs"}
    assert len(read_files(recovery_directory)) == (4 if "#" in output_name else 2)
    assert all(read_files(recovery_directory).values())


@pytest.mark.parametrize(
    ("output_name", "name"), [("#.png", "2.png"), ("#.png", "3.png"), ("a.mp4", "a.mp4")]
)
def test_locked_output_loses_neither_old_nor_new_files(
    run_morph, run_failing_morph, hold_file_open, output_name, name
):
    run_morph(f"a.png b.png -o new/{output_name} --frames 3")
    run_morph(f"red.png blue.png -o out/{output_name} --frames 3")
    before = read_files()
    with hold_file_open(Path("out", name)):
        output = run_failing_morph(f"a.png b.png -o out/{output_name} --frames 3 --overwrite")
    (recovery_directory,) = (path for path in Path("out").iterdir() if path.is_dir())
    assert (
        f"Cannot replace {Path('out', name)}" in output
        and f"finished work is in {recovery_directory}" in output
    )
    assert read_files() == before
    assert read_files(recovery_directory) == read_files("new")


@pytest.mark.parametrize("rename_index", range(5))
def test_interrupt_during_commit_leaves_one_complete_sequence(
    run_morph, run_failing_morph, monkeypatch, rename_index
):
    run_morph("a.png b.png -o new/#.png --frames 3")
    run_morph("red.png blue.png -o out/#.png --frames 3")
    replace = os.replace
    rename_counter = itertools.count()

    def replace_and_interrupt(*paths):
        replace(*paths)
        if next(rename_counter) == rename_index:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(os, "replace", replace_and_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    assert run_failing_morph("a.png b.png -o out/#.png --frames 3 --overwrite") == "Interrupted.\n"
    signal.signal(signal.SIGINT, previous_handler)
    assert read_files() == read_files("new") and len(list(Path("out").iterdir())) == 3


def test_staging_directory_has_default_permissions(run_morph, monkeypatch):
    """On Windows, mode 700 sets an owner-only ACL, which files keep when they are moved out."""
    mkdir = os.mkdir
    modes = []
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: (modes.append(mode), mkdir(path, mode)))
    run_morph("a.png b.png -o out/#.png --frames 2")
    assert set(modes) == {0o777}


def test_input_is_not_overwritten(run_morph):
    run_morph("a.png b.png --sheet a.png", expected_error="a.png is one of the inputs")
    run_morph("a.png b.png --sheet s.png --grid s.png", expected_error="name of its own")
    original_bytes = Path("a.png").rename("f_9.png").read_bytes()
    run_morph("f_9.png b.png -o f_#.png", expected_error="is one of the inputs")
    run_morph("f_9.png b.png -o f_#.png --frames 3 --overwrite")
    assert Path("f_9.png").read_bytes() == original_bytes


@pytest.mark.parametrize("outputs", ["-o red.png/out.mp4", "-o new/out.mp4 --sheet red.png/out.png"])
def test_file_in_place_of_a_directory_is_reported(run_morph, outputs):
    run_morph(
        f"a.png b.png {outputs}",
        expected_error=r"Cannot write red.png.out\....: red.png is a file, not a directory",
    )


@pytest.mark.skipif(sys.platform != "win32", reason="other systems allow these names")
@pytest.mark.parametrize("name", ["12:30.mp4", "out/12:30_#.png", "12:30/#.png", "what?.gif"])
def test_invalid_windows_name_gives_a_one_sentence_error(run_morph, name):
    run_morph(f"a.png b.png -o {name} --frames 2", expected_error="Windows allows no . in a name")
    run_morph(f"{name} b.png -o out.mp4", expected_error="Cannot read")


def test_non_ascii_name_can_be_piped(start_process, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    process = start_process("a.png b.png -o 猫.gif --frames 2")
    output, stderr = process.communicate()
    assert process.returncode == 0 and "Wrote 猫.gif" in output, stderr


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space, which it reads from /proc")
@pytest.mark.parametrize(
    ("megabytes", "option"), [*((size, "--no-cache") for size in (30, 60, 90, 130)), (60, "")]
)
def test_out_of_memory_is_not_reported_as_a_model_error(start_process, megabytes, option):
    limit = f"""
import resource, onnxruntime, morphnode.animation.run, morphnode_cli.progress, imagecodecs
imagecodecs.png_decode
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + {megabytes} * 2**20
resource.setrlimit(resource.RLIMIT_AS, (size, size))
"""
    process = start_process(f"a.png b.png -o out.gif --frames 3 {option}", limit, get_default_model_path())
    assert process.communicate()[1].splitlines()[-1] == "Error: There is not enough memory for this job."


@posix_only
@pytest.mark.parametrize(
    "name", ["#.png", "#.jpg", "#.tif", "#.exr", "a.mp4", "a.mov", "a.webm", "a.gif", "a.webp"]
)
def test_full_disk_at_the_last_byte_is_reported(run_morph, name):
    import resource

    run_morph(f"a.png b.png -o whole/{name} --frames 2")
    size_limit = max(path.stat().st_size for path in Path("whole").iterdir()) - 1
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
    try:
        run_morph(f"a.png b.png -o out/{name} --frames 2", expected_error=f"Cannot write out/{name}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@posix_only
@pytest.mark.parametrize(
    ("name", "signal_name"), [("#.png", "SIGINT"), ("a.mp4", "SIGTERM"), ("#.png", "SIGHUP")]
)
def test_repeated_stop_signals_leave_no_files(start_process, name, signal_name):
    before = list_files()
    process = start_process(
        f"a.png b.png -o out/{name} --frames 50000",
        "import signal; signal.signal(2, signal.default_int_handler); signal.signal(1, signal.SIG_DFL)",
    )
    while process.poll() is None and not any(
        path.is_file() and path.stat().st_size for path in Path("out").rglob("*")
    ):
        time.sleep(0.02)
    while process.poll() is None:
        process.send_signal(getattr(signal, signal_name))
        time.sleep(0.001)
    assert process.communicate()[1] == "Interrupted.\n"
    assert process.returncode == 130
    assert list_files() == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", ["###.png", "a.mp4"])
@pytest.mark.exhaustive
def test_peak_memory_is_independent_of_frame_count(start_process, name, monkeypatch):
    Image.open("a.png").resize((640, 480)).save("a.png")
    report = "import atexit, sys; atexit.register(lambda: sys.stderr.write(open('/proc/self/status').read()))"
    peaks = []
    for count in (24, 240):
        monkeypatch.setenv("MORPHNODE_CACHE_DIR", f"cache_{count}")  # both must solve and compile
        status = start_process(f"a.png b.png -o {count}/{name} --frames {count}", report).communicate()[1]
        assert any(Path(str(count)).iterdir())
        peaks.append(int(status.split("VmHWM:")[1].split()[0]))
    assert np.ptp(peaks) < 0.1 * peaks[0]
