"""Where a file draws its elements. A collapsed sub-process, like a called file, has a diagram of its own."""

import math
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element as Xml

from apex_refinery.common.structs import Struct
from apex_refinery.processes.model.xml_file import local_name, reference

_COORDINATES = ("x", "y", "width", "height")
_GAP = 60


class _Placed(Struct):
    id: str
    numbers: list[float]
    is_line: bool

    @property
    def heights(self) -> list[float]:
        return self.numbers[1::2] if self.is_line else [self.numbers[1], self.numbers[1] + self.numbers[3]]

    def lowered(self, by: float) -> list[float]:
        ys = range(1, len(self.numbers), 2) if self.is_line else (1,)
        return [it + by * (place in ys) for place, it in enumerate(self.numbers)]


def places_in(files: Iterable[tuple[str, Xml]], wanted: Container[str]) -> dict[str, list[float]]:
    """One drawing, with each diagram below the one before it. Each file comes with the prefix of its ids."""
    places: dict[str, list[float]] = {}
    floor: float | None = None
    for prefix, plane in ((prefix, it) for prefix, root in files for it in root.findall(".//{*}BPMNPlane")):
        new = [it for it in _placed(plane, prefix) if it.id in wanted and it.id not in places]
        if heights := [y for it in new for y in it.heights]:
            drop = 0 if floor is None else floor + _GAP - min(heights)
            places |= {it.id: it.lowered(drop) for it in new}
            floor = max(heights) + drop
    return places


def _placed(plane: Xml, prefix: str) -> Iterator[_Placed]:
    for drawn in (it for it in plane if local_name(it) in ("BPMNShape", "BPMNEdge")):
        points = [it for it in drawn if local_name(it) in ("Bounds", "waypoint")]
        with suppress(ValueError):  # A shape with bad coordinates is laid out automatically.
            numbers = [float(it.attrib[key]) for it in points for key in _COORDINATES if key in it.attrib]
            if len(numbers) >= 4 and len(numbers) % 2 == 0 and all(map(math.isfinite, numbers)):
                id = prefix + reference(drawn, "bpmnElement")
                yield _Placed(id, numbers, local_name(drawn) == "BPMNEdge")
