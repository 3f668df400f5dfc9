"""The images among a trial's files, in the form in which a model takes them."""

import base64
import re
from collections.abc import Iterator, Mapping

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct

_SIGNATURES = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}


class Image(Struct):
    name: str
    media_type: str
    # In base64.
    data: str


def images_in(files: Mapping[str, bytes]) -> list[Image]:
    return [image for image, _ in zip(_images(files), range(limits.JUDGED_IMAGES), strict=False)]


def _images(files: Mapping[str, bytes]) -> Iterator[Image]:
    for name, content in files.items():
        kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, content)), None)
        if kind and len(content) <= limits.JUDGED_IMAGE_BYTES:
            yield Image(name, f"image/{kind}", base64.b64encode(content).decode())
