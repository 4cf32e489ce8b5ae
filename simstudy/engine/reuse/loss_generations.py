"""A loss whose files have changed gets a new generation, as an estimator does, and only its scores are lost.

The generation is appended to the loss's digest in the manifest and in the store. Workers do not know it.
"""

from simstudy.store.chunk import Version
from simstudy.store.ledgers import NO_ESTIMATOR
from simstudy.store.manifest import Manifest


def digest_of_loss(version: Version) -> str:
    return f"{version.code}/{version.generation}" if version.generation else version.code


def version_of_loss(digest: str) -> Version:
    code, _, generation = digest.partition("/")
    return Version(NO_ESTIMATOR, code, int(generation or 0))


def loss_versions(manifest: Manifest) -> dict[str, Version]:
    """By the name of the loss."""
    digests = next(iter(manifest.estimators.values())).losses
    return dict(zip(manifest.losses, map(version_of_loss, digests), strict=True))
