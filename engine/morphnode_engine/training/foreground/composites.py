"""Random training images with a known foreground: cut-outs over photographs and drawn scenery."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from skimage import data

from morphnode.solve.features.proxy import PROXY_SIZE as SIZE

Color = tuple[int, int, int]
# The fraction of its frame's bottom row that a bust covers.
MIN_BUST_WIDTH = 0.25


class CompositeGenerator(ABC):
    """Generates the same sequence of samples for the same `seed`. `plates` are further backgrounds."""

    def __init__(self, seed: int, plates: Iterable[Path] = ()) -> None:
        self._random = Random(seed)
        self._textures = [Image.fromarray(load()) for load in (data.grass, data.gravel, data.brick)]
        workshop = data.stereo_motorcycle()[0]
        # The crops leave out each photograph's own subject.
        photographs = (data.rocket(), workshop[:170], workshop[:, :130], data.camera()[130:, 330:])
        self._photographs = [Image.fromarray(photograph).convert("RGB") for photograph in photographs]
        self._photographs += [Image.open(path) for path in plates]

    def generate_sample(self) -> Image.Image:
        """Return a (SIZE, SIZE) RGBA image whose alpha is the foreground mask, and is not premultiplied."""
        random = self._random
        image = self._generate_background()
        height = random.uniform(0.1, 0.35) if random.random() < 0.15 else random.uniform(0.55, 1)
        mask = Image.new("L", image.size)
        if height > 0.5 and random.random() < 0.5:  # distant objects belong to the background
            for _ in range(random.randint(1, 5)):
                cutout, is_bust = self._generate_cutout()
                if not is_bust:
                    position = random.random(), random.uniform(0.35, 0.65)
                    _paste_cutout(image, None, cutout, height * random.uniform(0.12, 0.3), position)
        image = image.filter(ImageFilter.GaussianBlur(random.choice([0, 0, 0.7, 1.5, 3])))

        centers = (0.27, 0.73) if random.random() < 0.15 else (random.uniform(0.3, 0.7),)
        for x in centers:
            cutout, is_bust = self._generate_cutout()
            subject_height = min(height, 0.95 / len(centers) * cutout.height / cutout.width)
            bottom = 1 if is_bust else random.uniform(min(subject_height + 0.1, 1), 1.05)
            _paste_cutout(image, mask, cutout, subject_height, (x, bottom))
        image = ImageEnhance.Color(image).enhance(random.choice([0, 0.5, 0.8, 1, 1, 1]))
        image = ImageEnhance.Brightness(image).enhance(random.uniform(0.6, 1.15))
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 0.9)))
        image.putalpha(mask)
        return image

    @abstractmethod
    def _generate_cutout(self) -> tuple[Image.Image, bool]:
        """Return a cut-out, and whether it is a bust, which must stand on the bottom of the frame."""

    def _stretch_randomly(self, cutout: Image.Image) -> Image.Image:
        """Change the aspect ratio, since the solver stretches every image to a square."""
        return cutout.resize((round(cutout.width * 1.5 ** self._random.uniform(-1, 1)), cutout.height))

    def _generate_background(self) -> Image.Image:
        """Return a smooth backdrop, or a crop of a photograph, often with drawn ground and walls."""
        random = self._random
        if random.random() < 0.2:
            return self._generate_backdrop()
        image = _crop_randomly(self._random, random.choice(self._photographs), (SIZE, SIZE))
        if random.random() < 0.3:
            return image
        if random.random() < 0.4:
            gradient = Image.linear_gradient("L").resize(image.size)
            image = ImageOps.colorize(gradient, self._generate_color(110, 255), (225, 230, 235))
        horizon = round(SIZE * random.uniform(0.3, 0.8))
        for _ in range(random.randint(0, 5)):
            size = random.randint(60, 300), random.randint(40, horizon)
            wall = self._generate_texture(size)
            if random.random() < 0.5:
                wall = _crop_randomly(self._random, random.choice(self._photographs), size)
            image.paste(wall, (random.randint(-60, SIZE - 60), horizon - size[1]))
        image.paste(self._generate_texture((SIZE, SIZE - horizon)), (0, horizon))
        if random.random() < 0.3:
            draw, color, spacing = (
                ImageDraw.Draw(image),
                self._generate_color(30, 255),
                random.randint(15, 50),
            )
            for y in range(horizon - 2 * spacing, horizon + 1, spacing):
                draw.line((0, y, SIZE, y + 10), color, spacing // 4)
            for x in range(spacing, SIZE, 3 * spacing):
                draw.line((x, horizon - 2 * spacing, x, horizon + spacing), color, spacing // 4)
        return image

    def _generate_backdrop(self) -> Image.Image:
        """Return a gradient, as behind a rendered object or in a studio."""
        side = self._random.choice([2, 2, 3])
        colors = Image.new("RGB", (side, side))
        colors.frombytes(self._random.randbytes(3 * side**2))
        gradient = colors.resize((SIZE, SIZE), box=(0.5, 0.5, side - 0.5, side - 0.5))
        return Image.blend(
            gradient, Image.new("RGB", gradient.size, self._generate_any_color()), self._random.random()
        )

    def _generate_any_color(self) -> Color:
        red, green, blue = self._random.randbytes(3)
        return red, green, blue

    def _generate_texture(self, size: tuple[int, int]) -> Image.Image:
        gray = _crop_randomly(self._random, self._random.choice(self._textures), size)
        light = self._random.choice([(130, 180, 80), (200, 180, 130), self._generate_color(100, 255)])
        return ImageOps.colorize(gray, self._generate_color(0, 80), light)

    def _generate_color(self, low: int, high: int) -> Color:
        level = self._random.randint(low, high)
        red, green, blue = (int(np.clip(level + self._random.gauss(0, 20), 0, 255)) for _ in range(3))
        return red, green, blue


class CutoutCompositeGenerator(CompositeGenerator):
    """Composites a user's `cutouts`: RGBA images that are not premultiplied, each in its original frame."""

    def __init__(self, cutouts: Sequence[Image.Image], seed: int) -> None:
        super().__init__(seed)
        self._cutouts = cutouts

    def _generate_cutout(self) -> tuple[Image.Image, bool]:
        image = mirror_randomly(self._random, self._random.choice(self._cutouts))
        is_bust = np.array(image)[-1, :, 3].mean() > 255 * MIN_BUST_WIDTH
        return self._stretch_randomly(image.crop(image.getbbox())), bool(is_bust)


def generate_anchor_images(count: int) -> Iterator[Image.Image]:
    """Yield opaque (SIZE, SIZE) RGBA crops of photographs of people, an animal and objects."""
    random = Random(0)
    people = [data.astronaut(), data.camera()]
    photographs = [*people, *people, data.chelsea(), data.coffee(), data.stereo_motorcycle()[0]]
    for photograph in islice(cycle(photographs), count):
        crop = _crop_randomly(random, Image.fromarray(photograph).convert("RGBA"), (SIZE, SIZE))
        yield mirror_randomly(random, crop)


def mirror_randomly(random: Random, image: Image.Image) -> Image.Image:
    return ImageOps.mirror(image) if random.random() < 0.5 else image


def _crop_randomly(random: Random, image: Image.Image, size: tuple[int, int]) -> Image.Image:
    width, height = (side * random.uniform(0.5, 1) for side in image.size)
    left, top = random.uniform(0, image.width - width), random.uniform(0, image.height - height)
    return image.resize(size, box=(left, top, left + width, top + height))


def _paste_cutout(
    image: Image.Image,
    mask: Image.Image | None,
    cutout: Image.Image,
    height: float,
    base: tuple[float, float],
) -> None:
    """Paste `cutout` with the middle of its bottom edge at `base`. Both lengths are in canvas units."""
    scale = height * SIZE / cutout.height
    cutout = cutout.resize((max(round(cutout.width * scale), 1), max(round(height * SIZE), 1)))
    corner = round(base[0] * SIZE - cutout.width / 2), round(base[1] * SIZE - cutout.height)
    image.paste(cutout, corner, cutout)
    if mask:
        mask.paste(255, corner, cutout.getchannel("A"))
