"""Cold `apex lint` beside its peers: `python benchmarks/lint.py ARCHIVE`.

Run `benchmarks/peers.py` first, then this with no network. Lint keeps no cache, so every run is cold; the
page cache is warm for every tool. The corpus is a committed git repository, as it would be in CI.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import peers
from corpus import fill, replicate
from measure import Summary, side_by_side

APEX = [str(Path(sys.executable).with_name("apex")), "lint", ".", "--json"]
TARGET_RATIO, TARGET_MEGABYTES = 0.7, 300
# 1,251 whole public skills held 23 MB of Markdown and 30 MB of other files.
MARKDOWN_BYTES_A_SKILL, OTHER_BYTES_A_SKILL = 18_400, 24_000


def build(archive: Path, folder: Path, count: int, *, distinct: bool) -> None:
    skills = replicate(archive, folder, count)
    fill(skills, markdown_bytes=count * MARKDOWN_BYTES_A_SKILL, other_bytes=count * OTHER_BYTES_A_SKILL)
    if distinct:
        _make_descriptions_differ(skills)
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the corpus"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)


def _make_descriptions_differ(skills: list[Path]) -> None:
    """Copies share their descriptions, which spares lint the search for near ones. Draw new ones instead."""
    description = re.compile(rb"(?m)^description:.*(?:\n[ \t].*)*")
    entries = {skill / "SKILL.md": (skill / "SKILL.md").read_bytes() for skill in skills}
    said = [description.findall(text)[0].split()[1:] for text in entries.values()]
    vocabulary = [word for words in said for word in words if word.isalpha()]
    draw = random.Random(0).choices
    for (entry, text), words in zip(entries.items(), said, strict=True):
        entry.write_bytes(
            description.sub(b"description: " + b" ".join(draw(vocabulary, k=len(words))), text, 1)
        )


def confirm_work(results: dict[str, Summary], count: int) -> None:
    """A tool that gave up early would look fast."""
    outputs = {name: summary.last.output for name, summary in results.items()}
    checked = {
        "apex": json.loads(outputs["apex"])["skills"],
        "agnix": json.loads(outputs["agnix"])["files_checked"],
        "skill-check": json.loads(outputs["skill-check"])["summary"]["skillCount"],
        "skills-ref": outputs["skills-ref"].count(b"\n"),
    }
    if short := {name: number for name, number in checked.items() if number < count}:
        sys.exit(f"Not every one of {count:,} skills was checked: {short}")


def report(results: dict[str, Summary], count: int) -> bool:
    """Print the table, and say whether the targets hold."""
    fastest = min(summary.wall for name, summary in results.items() if name != "apex")
    print(f"\n| {count:,} skills | wall s (range) | CPU s | peak MB | wall / fastest peer |")
    print("|---" * 5 + "|")
    for name, row in results.items():
        wall = f"{row.wall:.2f} ({row.fastest:.2f}-{row.slowest:.2f})"
        label = f"{name} {peers.VERSIONS.get(name, 'lint')}"
        print(f"| {label} | {wall} | {row.cpu:.2f} | {row.peak_megabytes:.0f} | {row.wall / fastest:.2f} |")
    ours = results["apex"]
    holds = ours.wall <= TARGET_RATIO * fastest and ours.peak_megabytes < TARGET_MEGABYTES
    verdict = "met" if holds else "missed"
    print(f"\nAt most {TARGET_RATIO} of the fastest peer, under {TARGET_MEGABYTES} MB: {verdict}.")
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="a tar archive that holds skill folders")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1251])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--distinct", action="store_true", help="give every skill a description of its own")
    parser.add_argument(
        "--cache", type=Path, default=peers.DEFAULT_CACHE, help="where the peers are installed"
    )
    arguments = parser.parse_args()
    if not peers.LINTERS.is_installed(arguments.cache):
        parser.error("run benchmarks/peers.py first")
    met = []
    for count in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            build(arguments.archive, Path(folder), count, distinct=arguments.distinct)
            commands = {"apex": APEX, **peers.commands(arguments.cache.resolve())}
            results = side_by_side(commands, Path(folder), arguments.repeats)
        confirm_work(results, count)
        met.append(report(results, count))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
