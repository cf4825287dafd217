"""find_duplicates on planted copies, beside imagehash, and on real folders."""

import itertools
import tempfile
from pathlib import Path

import imagehash
import numpy as np
from common import load, main, seconds, show
from PIL import Image
from scipy import sparse

from skcloud.datasets import find_duplicates


def plant(paths, folder):
    """A copy of every tenth image: as it is, re-encoded, resized, flipped, or all three."""
    rng, copies, sources = np.random.RandomState(0), [], range(0, len(paths), 10)
    for source, kind in zip(sources, itertools.cycle(range(5))):
        image = Image.open(paths[source]).convert("RGB")
        if kind in (2, 4):
            size = (np.array(image.size) * rng.uniform(0.5, 2)).astype(int).tolist()
            image = image.resize(size, rng.choice([1, 2, 3]))
        if kind in (3, 4):
            image = image.transpose(rng.randint(2))
        copies.append(Path(folder, f"{source}.{'jpg' if kind in (1, 4) else 'png'}"))
        image.save(copies[-1], quality=rng.randint(40, 90))
    return [*paths, *copies], np.array(sources)


def by_imagehash(paths):
    """pHash within 6 bits, of each image and its two flips."""

    def hashes(image):
        return [
            imagehash.phash(view).hash.ravel()
            for view in (image, image.transpose(0), image.transpose(1))
        ]

    signs = np.float32([hashes(Image.open(path)) for path in paths]) * 2 - 1
    near = sum(sparse.csr_array(signs[:, 0] @ signs[:, view].T >= 64 - 2 * 6) for view in range(3))
    return sparse.csgraph.connected_components(near, directed=False)[1]


def planted():
    """Precision counts Intel's own copies, which nobody planted, as false."""
    paths = load("intel/test")[0]
    with tempfile.TemporaryDirectory() as folder:
        X, sources = plant(paths, folder)
        for label, find in (
            ("skcloud", lambda X: find_duplicates(X).groups),
            ("imagehash", by_imagehash),
        ):
            found = []
            spent = seconds(lambda find=find, found=found: found.extend(find(X)))
            groups = np.array(found)
            right, sizes = (groups[sources] == groups[len(paths) :]).sum(), np.bincount(groups)
            pairs = (sizes * (sizes - 1) // 2).sum()
            show(
                label,
                f"recall {right / len(sources):.3f}",
                f"precision {right / pairs:.3f}",
                f"{right} of {pairs} pairs",
                spent,
            )


def scaling():
    paths = load("intel")[0]
    few, many = (seconds(lambda X=X: find_duplicates(X), 3) for X in (paths[::10], paths))
    show("900 files", few, "9,000 files", many, f"{many / few:.1f}×")


def folders():
    for name in ("batik", "swimcat", "ucmerced", "intel"):
        groups, conflicts = find_duplicates(*load(name))
        sizes = np.bincount(groups)
        show(
            name,
            f"{(sizes > 1).sum()} groups of {sizes[sizes > 1].sum()} images",
            f"{len(conflicts)} conflicts",
        )


if __name__ == "__main__":
    main(planted, scaling, folders)
