"""The display encoding of an image's code values, which the output keeps when all inputs share it."""

from dataclasses import dataclass

from ..core.cicp import (
    BT709,
    BT2020,
    CICP_CHROMATICITIES,
    DCI_P3,
    DISPLAY_P3,
    HDR_TRANSFERS,
    HLG,
    LINEAR_TRANSFER,
    PQ,
    SRGB_TRANSFER,
)
from .profiles import are_profiles_equivalent, create_display_profile

# By CICP primaries. Movie players display all other primaries as Rec.709.
WIDE_GAMUTS = {primaries: CICP_CHROMATICITIES[primaries] for primaries in (DISPLAY_P3, DCI_P3, BT2020)}


@dataclass(frozen=True)
class ColorSpace:
    """`icc_profile` is an RGB profile other than sRGB. `primaries` and `transfer` are CICP codes."""

    icc_profile: bytes | None = None
    primaries: int = BT709
    transfer: int = SRGB_TRANSFER

    @property
    def is_hdr(self) -> bool:
        return self.transfer in HDR_TRANSFERS

    @property
    def name(self) -> str:
        if self.is_hdr:
            return "PQ" if self.transfer == PQ else "HLG"
        return "its color profile" if self.icc_profile else "sRGB"

    def convert_for_movie(self) -> "ColorSpace":
        """Return the same space with CICP tags, or sRGB if tags cannot describe it, as for Adobe RGB."""
        if self.icc_profile is None or self.primaries in WIDE_GAMUTS:
            return self
        for primaries in WIDE_GAMUTS:
            if are_profiles_equivalent(self.icc_profile, create_movie_profile(primaries, SRGB_TRANSFER)):
                return ColorSpace(self.icc_profile, primaries)
        return SRGB


SRGB = ColorSpace()


def find_common_color_space(spaces: list[ColorSpace]) -> ColorSpace:
    """Return the space that all inputs share. Otherwise return HDR if any input is HDR, or else sRGB."""
    first = spaces[0]
    if hdr_transfers := {space.transfer for space in spaces if space.is_hdr}:
        # PQ's range includes HLG's, and both include SDR.
        return ColorSpace(None, BT2020, PQ if PQ in hdr_transfers else HLG)
    if not all(are_profiles_equivalent(first.icc_profile, space.icc_profile) for space in spaces):
        return SRGB
    has_common_tags = len({(space.primaries, space.transfer) for space in spaces}) == 1
    return first if has_common_tags else ColorSpace(first.icc_profile)


def create_movie_profile(primaries: int, transfer: int) -> bytes | None:
    """Return the profile for a movie's CICP tags, or None for sRGB and HDR.

    As in players, the curves of SDR video all count as the sRGB curve.
    """
    if transfer in HDR_TRANSFERS:
        return None
    return create_display_profile(WIDE_GAMUTS.get(primaries), 1.0 if transfer == LINEAR_TRANSFER else None)
