"""Least-recently-used caches of proxies and features, so that a solve with new guides runs no backbone."""

from functools import lru_cache, partial

import numpy as np

from ...core.parallel import map_pair, run_parallel
from ...core.sampling import Array
from ...model.sessions import Sessions
from ..config.features import SubjectConfig
from .image_features import (
    ImageFeatures,
    SamPredictor,
    build_border_features,
    build_features,
    extract_features,
)
from .proxy import Proxy

CACHED_IMAGE_COUNT = 6


class ProxyCache:
    """Maps proxies with equal pixels to one object, so that later caches can compare by identity."""

    def __init__(self) -> None:
        self._proxies: list[Proxy] = []

    def intern_proxy(self, proxy: Proxy) -> Proxy:
        """Return the cached proxy that equals `proxy`, or else `proxy`, which is then cached."""
        for cached in self._proxies:
            if cached.aspect == proxy.aspect and np.array_equal(cached.linear, proxy.linear):
                self._proxies.remove(cached)
                proxy = cached
                break
        self._proxies = [*self._proxies, proxy][-CACHED_IMAGE_COUNT:]
        return proxy


class FeatureCache:
    """Extracts `ImageFeatures`, and keeps those of the latest proxies.

    `classify_border(proxy)` is `build_border_features`, cached likewise.
    """

    def __init__(self, sessions: Sessions, config: SubjectConfig) -> None:
        self._sessions = sessions
        self._config = config
        self._features: dict[Proxy, ImageFeatures] = {}
        self.classify_border = lru_cache(CACHED_IMAGE_COUNT)(
            partial(build_border_features, sessions, config=config)
        )

    def extract_image(self, proxy: Proxy) -> ImageFeatures:
        return self._store_features(self._features.get(proxy) or self._run_backbone(proxy))

    def insert_image(self, proxy: Proxy, descriptors: Array, saliency: Array) -> None:
        """Use these outputs of DINOv2, as for `build_features`, unless `proxy` has features already."""
        self._store_features(
            self._features.get(proxy)
            or build_features(self._sessions, proxy, self._config, descriptors, saliency)
        )

    def extract_pair(self, a: Proxy, b: Proxy, may_segment: bool) -> tuple[ImageFeatures, ImageFeatures]:
        """Return the features of both, extracted in parallel. `may_segment` is a hint that SAM may run."""
        missing = [proxy for proxy in dict.fromkeys((a, b)) if proxy not in self._features]
        cached = [self.extract_image(proxy) for proxy in (a, b) if proxy not in missing]
        if len(missing) == 2:
            for features in map_pair(self._run_backbone, missing):
                self._store_features(features)
        elif missing and may_segment and any(features.sam.is_encoded for features in cached):
            # An image paired with a segmented one will probably need SAM too, and half the cores are idle.
            sam = SamPredictor(self._sessions, missing[0])
            self._store_features(
                run_parallel(partial(self._run_backbone, missing[0], sam), sam.encode_image)[0]
            )
        return self.extract_image(a), self.extract_image(b)

    def _run_backbone(self, proxy: Proxy, sam: SamPredictor | None = None) -> ImageFeatures:
        return extract_features(self._sessions, proxy, self._config, sam)

    def _store_features(self, features: ImageFeatures) -> ImageFeatures:
        self._features.pop(features.proxy, None)
        self._features[features.proxy] = features
        if len(self._features) > CACHED_IMAGE_COUNT:
            del self._features[next(iter(self._features))]
        return features
