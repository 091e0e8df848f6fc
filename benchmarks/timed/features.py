"""The command line's other outputs and controls, which have no peer, each as a whole process."""

from collections.abc import Iterator

from morphnode import write_guides

from . import TWO_LAYERS, UNCACHED_MORPH, Row, Workload, run_process

FRAME_COUNT = 24
PNG = "-o out/f_####.png"
STILLS = f"in_0.png in_1.png --frames {FRAME_COUNT}"
MASKS = "--mask-a mask.png --mask-b mask.png"
CLEAN = "--clean-a in_1.png --clean-b in_0.png"
JOBS = {
    f"{FRAME_COUNT} frames as JPEG": f"{STILLS} -o out/f_####.jpg",
    "… 16-bit PNG": f"{STILLS} {PNG} --depth 16",
    "… 16-bit TIFF": f"{STILLS} -o out/f_####.tif --depth 16",
    "… EXR": f"{STILLS} -o out/f_####.exr",
    "… MP4": f"{STILLS} -o out/f.mp4",
    "… ProRes": f"{STILLS} -o out/f.mov",
    "… WebM": f"{STILLS} -o out/f.webm",
    "… GIF": f"{STILLS} -o out/f.gif",
    "… WebP": f"{STILLS} -o out/f.webp",
    "… PNG, with style, matte and even pace": f"{STILLS} {PNG} --style 0.3 --matte in_0.png --even-pace",
    "… PNG, with `--layers 1`": f"{STILLS} {PNG} --layers 1",
    "… PNG, with subject clicks": f"{STILLS} {PNG} --guides clicks.json",
    "… PNG, with rough masks": f"{STILLS} {PNG} {MASKS}",
    "… PNG, with exact masks and clean plates": f"{STILLS} {PNG} {MASKS} --exact-masks {CLEAN}",
    "… PNG, with `--mix linear`": f"{STILLS} {PNG} --mix linear",
    "… PNG, over a jump cut": f"before.png after.png --frames {FRAME_COUNT} {PNG} --layers auto",
    "… PNG, from two moving clips": f"a.mp4 b.mp4 {PNG}",
    "… PNG, from those with guides that follow": f"a.mp4 b.mp4 {PNG} --guides guides.json",
    "… PNG, from two HDR clips": f"a_hlg.mp4 b_hlg.mp4 {PNG} --depth 8",
    "… HDR MP4, from those": "a_hlg.mp4 b_hlg.mp4 -o out/f.mp4",
    "One frame": "in_0.png in_1.png --time 0.5 -o out/f.png",
    "… as EXR with passes": "in_0.png in_1.png --time 0.5 -o out/f.exr --passes",
    "A contact sheet and a style grid": f"{STILLS} --sheet out/sheet.png --grid out/grid.png",
}


def measure_rows(workload: Workload) -> Iterator[Row]:
    workload.write_clips(FRAME_COUNT)
    workload.write_clips(FRAME_COUNT, hdr=True)
    workload.write_jump_cut()
    write_guides(workload.directory / "guides.json", workload.make_guides())
    write_guides(workload.directory / "clicks.json", workload.make_clicks())
    for label, arguments in JOBS.items():
        command = [*UNCACHED_MORPH, *TWO_LAYERS, *arguments.split()]
        yield Row(label, f"{run_process(command, workload.directory).seconds:.1f} s")
