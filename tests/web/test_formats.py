import json

import pyromark

from apex_refinery.repository.subjects.edits import unified_diff
from apex_refinery.web.diffs import from_unified, side_by_side


def test_a_transcript_says_where_it_comes_from(study, site):
    def long_case(it):
        return site.get(f"{it.path}/case", name="c2").main

    assert "untracked folder" in long_case(study) and "THE END" in long_case(study)
    study.repo.write(f".git/apex/runs/{study.id}/transcripts.jsonl", "[\n")
    assert "is damaged" in long_case(study)
    kept = study.run_again("--keep-transcripts", rounds=1)
    study.repo.remove(".git/apex/runs")
    assert "as committed" in long_case(kept) and "THE END" in long_case(kept)
    assert "capped output" in long_case(study) and "THE END" not in long_case(study)


def test_a_redacted_experiment_shows_no_transcript_that_was_left_behind(study):
    kept = f".git/apex/runs/{study.id}/transcripts.jsonl"
    transcripts = study.repo.read(kept)
    study.repo.apex("redact", study.id, "--reason", "Private")
    study.repo.write(kept, transcripts)
    assert "Took care" in transcripts and "Took care" not in study.report("--format", "html").out


def test_markdown_keeps_text_as_text(study):
    html = pyromark.html(study.report("--format", "markdown").out, options=pyromark.Options.ENABLE_TABLES)
    assert "names the &lt;b&gt;prefix&lt;/b&gt; | more [messages](x) carry it." in html
    assert html.count("<table>") == 2 and "<td>16/16</td>" in html and "<a " not in html


def test_a_file_takes_its_format_from_its_suffix(study):
    assert study.report("--output", "r.html", "--json").json == {"path": "r.html", "format": "html"}
    study.report("--output", "r.json"), study.report("--output", "r.md"), study.report("--output", "r.txt")
    assert (
        json.loads(study.repo.read("r.json"))
        == study.report("--format", "json").json
        == study.report("--json").json
    )
    assert study.repo.read("r.txt") == study.report().out
    assert study.repo.read("r.md").startswith(f"# {study.id} is better: directive wins\n")
    assert study.repo.read("r.html").isascii() and str(study.repo.root) not in study.repo.read("r.html")


def test_formats_that_cannot_be_met_are_refused(study):
    report = "experiment", "report", study.id
    assert "--output" in study.repo.refused(*report, "--format", "html")
    assert "--case" in study.repo.refused(*report, "--output", "r.md", "--case", "c0")
    assert "path exists" in study.repo.refused(*report, "--output", "nowhere/r.md")


def test_a_diff_marks_changed_words_and_folds_what_is_far():
    before = "".join(f"Line {n} stays as it is\n" for n in range(30))
    diff = side_by_side(before, before.replace("20 stays", "20 moves") + "New\n")
    assert [(it.kind, len(it.rows)) for it in diff.blocks] == [
        *[("folded", 17), ("same", 3), ("changed", 1), ("same", 9), ("changed", 1)]
    ]
    old, new = diff.blocks[2].rows[0]
    assert [[text for text, changed in line.pieces if changed] for line in (old, new)] == [
        ["stays"],
        ["moves"],
    ]
    assert (old.number, diff.removed, diff.added) == (21, 1, 2)


def test_a_recorded_diff_is_read_back_with_its_line_numbers():
    before = "".join(f"Line {n}\n" for n in range(1, 31)).replace("Line 2\n", "-- a/x\n\n")
    after = before.replace("-- a/x", "++ b/y").replace("Line 25\n", "")
    files = [("a b.md", before.encode(), after.encode()), ("new", None, b"One\n"), ("bin", b"\0", b"\0\0")]
    found = from_unified("".join(line for file in files for line in unified_diff(*file)))
    assert {name: (it.removed, it.added) for name, it in found.items()} == {
        "a b.md": (2, 1),
        "new": (0, 1),
        "bin": (0, 0),
    }
    changed = [row for it in found["a b.md"].blocks if it.kind == "changed" for row in it.rows]
    assert [[it and (it.number, it.text) for it in row] for row in changed] == [
        [(2, "-- a/x"), (2, "++ b/y")],
        [(26, "Line 25"), None],
    ]


def test_an_experiment_shows_what_each_variant_changed(study, site):
    for shown in (site.get(study.path).main, study.report("--format", "html").out):
        changes = shown.partition('id="changes"')[2].partition("</section>")[0]
        assert "always." in changes and "Take care." in changes
    other = study.run_again(cases=1, rounds=1, variants={"B": {"without_skill": True}, "C": {"model": "big"}})
    shown = site.get(other.path).main
    assert "no skill at all" in shown and "Its model is &#34;big&#34;" in shown
