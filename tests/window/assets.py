"""Test images, cropped from scikit-image's photographs. Blender's own Python cannot import scikit-image."""

from PIL import Image, ImageDraw
from skimage import data

IMAGE_SIZE = 384
PAN_FRAME_COUNT = 6
PAN_PIXELS_PER_FRAME = 6
# By name: the loader, and a square crop as (left, top, size) in source pixels.
PHOTOGRAPHS = {
    "astronaut": (data.astronaut, (115, 5, 220)),
    "cat": (data.chelsea, (90, 0, 300)),
    "photographer": (data.camera, (130, 40, 190)),
}


def crop_photograph(name, shift_x=0.0):
    """Return the photograph's crop at `IMAGE_SIZE`, moved right by `shift_x` output pixels."""
    load, (left, top, size) = PHOTOGRAPHS[name]
    left += shift_x * size / IMAGE_SIZE
    photograph = Image.fromarray(load()).convert("RGB")
    return photograph.resize((IMAGE_SIZE, IMAGE_SIZE), box=(left, top, left + size, top + size))


def paste_disks(backdrop_color, *disks):
    """Return a plain backdrop with round photographs, each as (name, center x, diameter) in pixels."""
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), backdrop_color)
    for name, center_x, diameter in disks:
        mask = Image.new("L", (diameter, diameter))
        ImageDraw.Draw(mask).ellipse((0, 0, diameter, diameter), 255)
        corner = center_x - diameter // 2, (IMAGE_SIZE - diameter) // 2
        image.paste(crop_photograph(name).resize(mask.size), corner, mask)
    return image


def write_assets(directory):
    directory.mkdir(parents=True)
    paste_disks((40, 90, 160), ("astronaut", 96, 150), ("cat", 288, 120)).save(directory / "disks_a.png")
    paste_disks((60, 150, 90), ("astronaut", 96, 140), ("cat", 288, 110)).save(directory / "disks_b.png")
    for name in ("pair", "pan", "days"):
        (directory / name).mkdir(parents=True)
    for name in PHOTOGRAPHS:
        crop_photograph(name).save(directory / f"{name}.png")
    for name in ("astronaut", "cat"):
        crop_photograph(name).save(directory / "pair" / f"{name}.png")
    Image.fromarray(data.astronaut()[:, 85:341]).save(directory / "upright.png")
    crop_photograph("astronaut").save(directory / "days" / "1.png")
    darker = crop_photograph("astronaut", 40).point(lambda level: level * 0.7)
    darker.save(directory / "days" / "2.png")
    for index in range(PAN_FRAME_COUNT):
        frame = crop_photograph("astronaut", PAN_PIXELS_PER_FRAME * index)
        frame.save(directory / "pan" / f"pan_{index + 1}.png")
