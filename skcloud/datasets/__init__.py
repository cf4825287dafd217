"""Folders of images, a built-in data set, and a search for copies."""

from skcloud._images.files import read_image
from skcloud.datasets._duplicates import Duplicates, find_duplicates
from skcloud.datasets._folders import list_images, load_image_folder
from skcloud.datasets._textures import load_textures

__all__ = [
    "Duplicates",
    "find_duplicates",
    "list_images",
    "load_image_folder",
    "load_textures",
    "read_image",
]
