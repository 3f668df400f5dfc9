"""Replicate real skills under new names: `python benchmarks/corpus.py ARCHIVE FOLDER COUNT`."""

import argparse
import random
import re
import shutil
import tarfile
import tempfile
from itertools import cycle, islice
from pathlib import Path

import yaml


def replicate(archive: Path, folder: Path, count: int) -> list[Path]:
    """Fill `folder` with `count` skills, each a whole copy with a name of its own, and return their folders.

    Each round of copies keeps the archive's layout, under `copy-N/`. No real collection has thousands of
    skills in one folder, and one peer takes minutes over that.
    """
    with tempfile.TemporaryDirectory() as unpacked:
        with tarfile.open(archive) as tar:
            tar.extractall(unpacked, filter="data")
        originals = sorted(entry.parent for entry in Path(unpacked).rglob("SKILL.md"))
        copies = []
        for number, skill in enumerate(islice(cycle(originals), count)):
            place = folder / f"copy-{number // len(originals)}" / skill.parent.relative_to(unpacked)
            copies.append(_copy(skill, place / f"{skill.name}-{number}"))
        return copies


def _copy(original: Path, copy: Path) -> Path:
    shutil.copytree(original, copy, copy_function=shutil.copyfile)
    entry = copy / "SKILL.md"
    entry.write_bytes(
        re.sub(rb"(?m)^name:[^\r\n]*", f"name: {copy.name}".encode(), entry.read_bytes(), count=1)
    )
    return copy


def fill(skills: list[Path], *, markdown_bytes: int, other_bytes: int) -> None:
    """Give the skills real content from the installed packages, until they hold that much of each sort.

    The archive's scripts and assets are empty, and whole skills also have more Markdown.
    """
    packages, draw = Path(yaml.__file__).parents[1], random.Random(0)
    files = [it for skill in skills for it in skill.rglob("*") if it.is_file()]
    readmes = sorted(packages.glob("*.dist-info/METADATA"))
    markdown_bytes -= sum(it.stat().st_size for it in files if it.suffix == ".md")
    while markdown_bytes > 0:
        readme, skill = draw.choice(readmes), draw.choice(skills)
        markdown_bytes -= (skill / f"notes-{markdown_bytes}.md").write_bytes(readme.read_bytes())
    code = sorted(it for it in packages.rglob("*") if it.suffix in (".py", ".js", ".json", ".xsd", ".html"))
    code = [it for it in code if it.is_file() and 10_000 < it.stat().st_size < 500_000]
    empty = [it for it in files if not it.stat().st_size]
    while other_bytes > 0:
        source = draw.choice(code)
        place = empty.pop() if empty else draw.choice(skills) / f"tool-{other_bytes}{source.suffix}"
        other_bytes -= place.write_bytes(source.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("folder", type=Path)
    parser.add_argument("count", type=int)
    arguments = parser.parse_args()
    skills = replicate(arguments.archive, arguments.folder, arguments.count)
    print(f"{len(skills):,} skills in {arguments.folder}")


if __name__ == "__main__":
    main()
