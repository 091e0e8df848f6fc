"""The shipped foreground prior's training images: people, clothes, objects and shapes from the open data."""

from pathlib import Path

from PIL import Image, ImageDraw

from morphnode.solve.features.proxy import PROXY_SIZE as SIZE
from morphnode_engine.training.foreground.composites import CompositeGenerator, mirror_randomly
from morphnode_engine.training.foreground.sources import GARMENTS, Sources


class OpenCompositeGenerator(CompositeGenerator):
    """Composites the cut-outs of `sources`. Some samples are labelled photographs as they are."""

    def __init__(self, sources: Sources, seed: int) -> None:
        super().__init__(seed, sources.plates)
        self._sources = sources

    def generate_sample(self) -> Image.Image:
        random = self._random
        if random.random() < 0.15:
            kind = random.choice(["portrait", "clip", random.choice(GARMENTS)])
            return self._open_random(self._sources.labelled[kind])
        return super().generate_sample()

    def _open_random(self, paths: list[Path]) -> Image.Image:
        return mirror_randomly(self._random, Image.open(self._random.choice(paths)).convert("RGBA"))

    def _open_cutout(self, *kinds: str) -> Image.Image:
        image = self._open_random([path for kind in kinds for path in self._sources.labelled[kind]])
        return image.crop(image.getbbox())

    def _generate_cutout(self) -> tuple[Image.Image, bool]:
        random = self._random
        (kind,) = random.choices(
            ["portrait", "figure", "emoji", "clip", "garment", "shape"], [4, 5, 7, 2, 1, 1]
        )
        if kind == "shape":
            cutout = self._draw_shape()
        elif kind == "figure":
            cutout = self._assemble_figure()
        elif kind == "emoji":
            cutout = self._open_random(self._sources.emoji)
            cutout = cutout.crop(cutout.getbbox())
            if random.random() < 0.6:  # a texture makes it more like a photograph
                alpha = cutout.getchannel("A")
                cutout = Image.blend(cutout.convert("RGB"), self._generate_texture(cutout.size), 0.35)
                cutout.putalpha(alpha)
        else:
            cutout = self._open_cutout(*(GARMENTS if kind == "garment" else (kind,)))
        return self._stretch_randomly(cutout), kind == "portrait"

    def _draw_shape(self) -> Image.Image:
        """Return a disk or a regular polygon in one flat color, with up to four spots."""
        random = self._random
        shape = Image.new("RGBA", (SIZE, SIZE))
        draw = ImageDraw.Draw(shape)
        side_count = random.choice([3, 4, 6, 64, 64])
        draw.regular_polygon((SIZE / 2,) * 3, side_count, random.uniform(0, 360), self._generate_any_color())
        for _ in range(random.randint(0, 4)):
            center = [SIZE * random.uniform(0.35, 0.65) for _ in range(2)]
            draw.circle(center, SIZE * random.uniform(0.03, 0.1), self._generate_any_color())
        return shape.crop(shape.getbbox())

    def _assemble_figure(self) -> Image.Image:
        """Return a standing person made of a face and of garments, at full or at half length."""
        random = self._random
        head = self._open_random(self._sources.faces)
        oval = Image.new("L", head.size)
        ImageDraw.Draw(oval).ellipse((15, 0, head.width - 15, head.height), 255)
        head.putalpha(oval)
        parts = [
            (self._open_cutout("shoes"), (70, 520, 170, 600)),
            (self._open_cutout("pants"), (55, 270, 185, 560)),
            (self._open_cutout("longsleeve", "outwear", "shirt", "dress"), (10, 105, 230, 330)),
            (head, (80, 20, 160, 120)),
        ]
        if random.random() < 0.3:
            parts.insert(2, (self._open_cutout("skirt", "shorts"), (40, 270, 200, 430)))
        if random.random() < 0.3:
            parts.append((self._open_cutout("hat"), (70, 0, 170, 55)))
        figure = Image.new("RGBA", (240, 600))
        for part, (left, top, right, bottom) in parts:
            figure.alpha_composite(part.resize((right - left, bottom - top)), (left, top))
        return figure.crop((0, 0, 240, random.choice([600, 600, 350])))
