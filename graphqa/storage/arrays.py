"""Arrays as `.npy` files that are mapped into memory, and their checksums."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from graphqa.storage.files import atomic_file
from graphqa.storage.folders import FolderFormat


def write_arrays(folder: Path, arrays: Mapping[str, np.ndarray], tag: str = "") -> dict[str, str]:
    """Writes `<name><tag>.npy`, and returns each array's checksum for the manifest."""
    for name, array in arrays.items():
        # `np.save` would report a full disk as a bare count of bytes.
        with atomic_file(folder / f"{name}{tag}.npy") as scratch, scratch.open("wb") as file:
            array = np.ascontiguousarray(array)
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
            file.write(array.ravel().view(np.uint8).data)
    return {name: checksum(array) for name, array in arrays.items()}


def map_array(format: FolderFormat, path: Path) -> np.ndarray:
    try:
        return np.asarray(npy.open_memmap(path, mode="r"))
    except FileNotFoundError:
        raise format.damaged(path, "it is missing") from None
    except OSError:
        raise
    except Exception as error:  # NumPy lets out whatever its header parser raises.
        raise format.damaged(path, "it is cut short, or is no NumPy array") from error


def checksum(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
