import pytest

RESET = "git reset --hard"


def test_rules_can_be_regraded_for_all_skills_or_some(tree):
    for folder in ("skills/a", "skills/b", "legacy/c", "vendor/d"):
        tree.skill(folder, body=RESET)
    tree.write(
        "apex.yaml",
        "lint:\n  rules: {destructive-command: error}\n  exclude: [vendor]\n  skills:\n"
        "    b: {rules: {destructive-command: off}}\n"
        "    legacy/*: {rules: {destructive-command: warning}, max_lines: 2}\n",
    )
    assert tree.found(show=("path", "rule", "severity")) == [
        ("legacy/c/SKILL.md", "long-skill", "warning"),
        ("legacy/c/SKILL.md", "destructive-command", "warning"),
        ("skills/a/SKILL.md", "destructive-command", "error"),
    ]
    assert tree.run("vendor/d/SKILL.md") == (0, "0 skills checked: no findings.\n")


def test_two_stars_match_no_folder_too(tree):
    for folder in ("drafts/a", "team/drafts/b", "skills/c"):
        tree.skill(folder, body=RESET)
    tree.write("apex.yaml", "lint: {exclude: ['**/drafts']}\n")
    assert tree.found(show=("path",)) == ["skills/c/SKILL.md"]


def test_the_nearest_file_applies_and_the_command_line_beats_it(tree):
    tree.write("apex.yaml", "lint: {profile: spec}\n")
    tree.write("inner/apex.yaml", "policy: other\n")
    tree.skill("a", name="x")
    tree.skill("inner/b", name="y")
    assert (
        tree.found(show=("severity",))
        == tree.found("a", "inner/b", show=("severity",))
        == ["error", "warning"]
    )
    assert tree.found("--profile", "pi", show=("severity",)) == ["warning", "warning"]


def test_a_skill_may_have_a_file_of_its_own(tree):
    tree.skill(name="other")
    tree.write("demo/apex.yaml", "lint: {rules: {name-mismatch: off}}\n")
    assert tree.rules() == tree.rules("demo") == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("lint: {rules: {long-skil: off}}", "Did you mean `long-skill`?"),
        ("lint: {rules: {secret: loud}}", "lint.rules.secret: the level 'loud' is unknown"),
        ("lint: {profile: [pi]}", "lint.profile"),
        ("lint: {max-lines: 3}", "Did you mean `max_lines`?"),
        ("lint: {skills: {a: {max_lines: true}}}", "lint.skills.a.max_lines"),
        ("lint: {exclude: vendor}", "lint.exclude: expected a list"),
        ("lint: {max_lines: }", "lint.max_lines: expected a whole number"),
        ("lint: {max_lines: 5.0}", "lint.max_lines: expected a whole number"),
        ("lint: {max_lines: 0}", "lint.max_lines: 0 is below 1"),
        ("lint: {skills: {a: {exclude: []}}}", "lint.skills.a.exclude: this key is unknown"),
        ("lint: [a]", "lint: expected a mapping"),
        ("a: 1\nlint: {", "line 3"),
        ("- a", "not a mapping"),
    ],
)
def test_bad_settings_are_refused_by_name(tree, settings, said):
    tree.skill()
    tree.write("apex.yaml", settings + "\n")
    code, output = tree.run("--json")
    assert code == 2 and said in output and "apex.yaml" in output


def test_a_comment_in_the_main_file_silences_the_whole_skill(tree):
    tree.skill("a", description="Same words")
    silence = "# apex-lint: disable=destructive-command, similar-description\n"
    tree.skill("b", description="Same words", more=silence, body=RESET)
    tree.write("b/more.md", RESET)
    assert tree.rules() == []


def test_comments_can_silence_one_line_or_one_supporting_file(tree):
    lines = ["<!-- apex-lint: disable-next-line=destructive-command -->", RESET, RESET]
    tree.skill(body="\n".join([*lines, f"{RESET} # apex-lint: disable-line=destructive-command"]))
    tree.write("demo/quiet.md", f"{RESET}\n<!-- apex-lint: disable=destructive-command -->")
    tree.write("demo/loud.md", RESET)
    assert tree.found(show=("path", "line")) == [("demo/SKILL.md", 7), ("demo/loud.md", 1)]


def test_a_comment_that_names_no_rule_is_reported(tree):
    tree.skill(body="<!-- apex-lint: disable=secrets -->\n")
    assert tree.found() == [("unknown-rule", 5)]


def test_the_case_files_that_the_settings_name_are_read(tree):
    for name in ("greet", "part", "quiet"):
        tree.skill(f"skills/{name}")
    for path in ("qa/greet/evals.json", "qa/quiet/evals.json", "skills/part/evals/evals.json"):
        tree.write(path, '{"evals": [\n,]}')
    tree.write("qa/good.yaml", "- {prompt: hi, assert: [{type: contains, value: hi}]}\n")
    tree.write(
        "apex.yaml",
        "skills: {cases: {'*': ['qa/{skill}', qa/good.yaml], skills/part: [gone.yaml, skills/part/evals]}}\n"
        "lint: {skills: {quiet: {rules: {bad-case-file: off}}}}\n",
    )
    paths = ["gone.yaml", "qa/greet/evals.json", "skills/part/evals/evals.json"]
    assert tree.found(show=("rule", "path")) == [("bad-case-file", it) for it in paths]
    assert tree.found("skills/greet", show=("path",)) == ["qa/greet/evals.json"]
