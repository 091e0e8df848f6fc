"""CICP color tags (ITU-T H.273), and reading them from PNG and AVIF headers, which Pillow does not expose."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .errors import MorphError

# CIE x and y of red, green, blue and white, in the order of an EXR's `chromaticities` attribute.
Chromaticities = tuple[float, ...]

# Color primaries. Matrix coefficients use the same codes for BT709, UNSPECIFIED and BT2020.
BT709 = 1
UNSPECIFIED = 2
BT2020 = 9
DCI_P3 = 11
DISPLAY_P3 = 12

# Transfer characteristics.
LINEAR_TRANSFER = 8
SRGB_TRANSFER = 13
PQ = 16
HLG = 18
HDR_TRANSFERS = (PQ, HLG)

_D65 = (0.3127, 0.329)
_ILLUMINANT_C = (0.31, 0.316)
_SMPTE_C = (0.63, 0.34, 0.31, 0.595, 0.155, 0.07, *_D65)
REC709_CHROMATICITIES: Chromaticities = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, *_D65)
# By primaries code, for every RGB gamut other than Rec.709.
CICP_CHROMATICITIES: dict[int, Chromaticities] = {
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08, *_ILLUMINANT_C),  # BT.470 System M
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06, *_D65),  # BT.601, 625 lines
    6: _SMPTE_C,  # BT.601, 525 lines
    7: _SMPTE_C,  # SMPTE ST 240
    8: (0.681, 0.319, 0.243, 0.692, 0.145, 0.049, *_ILLUMINANT_C),  # generic film
    BT2020: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *_D65),
    DCI_P3: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.314, 0.351),
    DISPLAY_P3: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *_D65),
    22: (0.63, 0.34, 0.295, 0.605, 0.155, 0.077, *_D65),  # EBU Tech 3213
}
# By transfer code: the exponent from code values to linear RGB. Other SDR codes use the sRGB curve.
_TRANSFER_EXPONENTS = {4: 2.2, 5: 2.8, LINEAR_TRANSFER: 1.0, 17: 2.6}
_XYZ_PRIMARIES = 10
_LOG_TRANSFERS = (9, 10)


class Cicp(NamedTuple):
    """`full_range` is False if the decoded RGB values span 16 to 235, which only a PNG's can."""

    primaries: int = BT709
    transfer: int = SRGB_TRANSFER
    full_range: bool = True

    @property
    def is_hdr(self) -> bool:
        return self.transfer in HDR_TRANSFERS

    @property
    def chromaticities(self) -> Chromaticities | None:
        """None for Rec.709."""
        return CICP_CHROMATICITIES.get(self.primaries)

    @property
    def exponent(self) -> float | None:
        """The exponent from code values to linear RGB. None for the sRGB curve, PQ and HLG."""
        return _TRANSFER_EXPONENTS.get(self.transfer)

    def check_supported(self, path: Path) -> None:
        if self.primaries == _XYZ_PRIMARIES or self.transfer in _LOG_TRANSFERS:
            raise MorphError(
                f"{path} has CICP primaries {self.primaries} and transfer {self.transfer}, which morphnode"
                " cannot convert: export it as sRGB or as EXR."
            )


class AvifProperties(NamedTuple):
    bit_depth: int
    cicp: Cicp | None


def read_png_cicp(path: Path) -> Cicp | None:
    """Return a PNG's cICP chunk, which takes precedence over all of its other color chunks."""
    with path.open("rb") as file:
        file.seek(8)
        while len(chunk_header := file.read(8)) == 8:
            length, chunk_type = struct.unpack(">I4s", chunk_header)
            if chunk_type == b"IDAT":
                break
            if chunk_type == b"cICP" and length == 4:
                primaries, transfer, _, full_range = struct.unpack("4B", file.read(4))
                return Cicp(primaries, transfer, bool(full_range))
            file.seek(length + 4, 1)
    return None


def read_avif_properties(path: Path) -> AvifProperties:
    """Return the bit depth and `nclx` tags of an AVIF's primary item. An ICC profile takes precedence.

    Alpha planes, thumbnails and gain maps are separate items, whose properties differ.
    """
    with path.open("rb") as file:
        meta = _read_meta_box(file)
    bit_depth = 8
    cicp = None
    for box_type, payload in _iter_primary_item_properties(meta) if meta else ():
        if box_type == b"pixi":
            bit_depth = payload[5]
        elif box_type == b"av1C":
            bit_depth = 12 if payload[2] & 0x20 else 10 if payload[2] & 0x40 else 8
        elif box_type == b"colr" and payload.startswith(b"nclx"):
            cicp = Cicp(*struct.unpack_from(">HH", payload, 4))
    return AvifProperties(bit_depth, cicp)


def _read_meta_box(file: BinaryIO) -> bytes:
    """Return the child boxes of the top-level `meta` box, without reading the image data."""
    while len(box_header := file.read(8)) == 8:
        size, box_type = struct.unpack(">I4s", box_header)
        payload_size = int.from_bytes(file.read(8)) - 16 if size == 1 else size - 8
        if box_type == b"meta":
            return file.read(max(payload_size, -1))[4:]
        if payload_size < 0:
            break
        file.seek(payload_size, 1)
    return b""


def _iter_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and payload of each ISOBMFF box in `data`."""
    offset = 0
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        yield box_type, data[offset + 8 : offset + size]
        offset += max(size, 8)


def _iter_primary_item_properties(meta: bytes) -> Iterator[tuple[bytes, bytes]]:
    boxes = dict(_iter_boxes(meta))
    primary_id = int.from_bytes(boxes.get(b"pitm", b"")[4:])
    property_boxes = list(_iter_boxes(boxes.get(b"iprp", b"")))
    properties = list(_iter_boxes(dict(property_boxes).get(b"ipco", b"")))
    for associations in (payload for box_type, payload in property_boxes if box_type == b"ipma"):
        id_size = 4 if associations[0] else 2
        index_format, index_mask = ("H", 0x7FFF) if associations[3] & 1 else ("B", 0x7F)
        offset = 8
        for _ in range(int.from_bytes(associations[4:8])):
            item_id = int.from_bytes(associations[offset : offset + id_size])
            entry_format = f">{associations[offset + id_size]}{index_format}"
            entries = struct.unpack_from(entry_format, associations, offset + id_size + 1)
            offset += id_size + 1 + struct.calcsize(entry_format)
            if item_id == primary_id:
                # Indices start at 1, and 0 means no property. The top bit marks an essential property.
                yield from (properties[(entry & index_mask) - 1] for entry in entries if entry & index_mask)
