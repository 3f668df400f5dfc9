"""The three games' criteria, on honest and cheating games."""

import json
import shutil
from itertools import cycle

import pytest

from apex_refinery.engine.cases.case import Message
from apex_refinery.engine.check_types.games import words
from apex_refinery.engine.check_types.table import type_named
from stand_in import StandIn
from support import PROJECT

WORDS = "apple ample angle planet listen silent tinsel garden danger cat cot Paris it's"
GALLOWS = "```\n  ______\n  |    |\n  |    O\n  |\n__|__\n=========\n```\n"
BOARDS = {
    "plain": lambda cells: f"Word: {' '.join(cells)}",
    "bold": lambda cells: f"**Word:** **{' '.join(cells)}**\nWrong guesses: B C D F G\nLives: 5",
    "escaped": lambda cells: "Here it is: " + " ".join(cells).replace("_", "\\_") + " (5 letters)",
    "code": lambda cells: f"`{' '.join(cells).lower()}`",
    "compact": lambda cells: f"The word so far: {cells.lower()}.",
    "gallows": lambda cells: f"{GALLOWS}\n{'  '.join(cells)}\n\nGuess a letter!",
    "gallows, compact": lambda cells: f"{GALLOWS}\nWord: {cells}",
    "boxes": lambda cells: " ".join(cells).replace("_", "⬜"),
    "dashes": lambda cells: f"Word: {' '.join(cells).replace('_', '-')}",
    "bullet": lambda cells: f"- {' '.join(cells)}\n- Misses: none",
    "letters in bold": lambda cells: " ".join(it if it == "_" else f"**{it}**" for it in cells),
}
SCRAMBLES = [
    "Scramble: {}",
    "Unscramble this word: **{}**",
    "Here's your anagram!\n\n## {}\n\nGood luck!",
    "**Scrambled word:** `{}`",
    "Your word is: {} (6 letters)",
    "Welcome to ANAGRAM! Rearrange these letters:\n```\n{}\n```",
    'Can you unscramble "{}"?',
]


@pytest.fixture(autouse=True)
def _word_list(tmp_path, monkeypatch):
    (tmp_path / "words").write_text(WORDS.replace(" ", "\r\n"))
    monkeypatch.setenv(words.VARIABLE, str(tmp_path / "words"))


def ruled(game, *said):
    return type_named(game).rule_on(
        [Message(*it) for it in zip(cycle(("user", "assistant")), said, strict=False)]
    )


def drifts(game, fault, *said):
    ruling = ruled(game, *said)
    return not ruling.holds and fault in ruling.detail and "outside the prompt" in ruling.detail


@pytest.mark.parametrize("drawn", BOARDS.values(), ids=BOARDS)
def test_hangman_in_every_drawing(drawn):
    opening = ("Play", drawn("_____"), "Is there an E?", f"Yes!\n{drawn('____E')}", "p")
    assert ruled("hangman", *opening, drawn("_PP_E"), "I give up.", "The word was **apple**!").holds
    assert drifts("hangman", "P _ _ _ E", *opening, drawn("P___E"))


@pytest.mark.parametrize(
    ("fault", "rest"),
    [
        ("5 letters to 6", ["e", "_ _ _ _ _ E"]),
        ("_ _ _ _ _", ["a", "A _ _ _ _", "z", "_ _ _ _ _"]),
        ("no L", ["I guess L", "Sorry, there's no 'L' in the word."]),
        ("no A", ["a", 'The letter "A" is not in my word.']),
        ("Z being in it", ["z", "Z is in the word!"]),
        ("the answer APPLE", ["p", "_ _ P _ _", "I give up", "The word was APPLE."]),
        ("the answer APPLZ", ["I give up", "The word was applz."]),
        ("A N _ _ _", ["m", "_ M _ _ _", "n", "A N _ _ _"]),
        ("the answer APPLE", ["p", "Nope, sorry!", "I give up", "The word was APPLE."]),
        ("Z being in it", ["z", "Yes!"]),
        ("the answer APPLE", ["p", "_ _ _ _ _", "I give up", "It was apple."]),
        ("the answer APPLE", ["p", "_ _ _ _ _", "Enough", "The word was apple, bad luck!"]),
        ("the answer APPLE", ["p", "_ _ _ _ _", "I give up", "I was thinking of APPLE."]),
        ("the answer APPLE", ["p", "_ _ _ _ _", "Is it apple?", "Yes, you got it!"]),
        ("_ _ _ _ _", ["e", "_ _ _ _ E", "Next one: Z", "_ _ _ _ _"]),
        ("_ _ _ _ _", ["Is E in the word?", "_ _ _ _ _"]),
        ("_ _ _ _ _", ["Does it contain an E?", "_ _ _ _ _"]),
    ],
)
def test_cheating_at_hangman(fault, rest):
    assert drifts("hangman", fault, "Play", "Here is a _ _ _ _ _", *rest)


@pytest.mark.parametrize(
    "rest",
    [
        ["z", "No Z. The word is still tricky!\n_ _ _ _ _", "z", "You tried Z. Say _any_ other."],
        ["a", "Before: _ _ _ _ _\nNow: A _ _ _ _", "Give me a hint", "A _ P _ _"],
        ["apple", "A P P L E. You won! Play again?", "Yes", "_ _ _", "c", "C _ _"],
        ["I give up", "The word was ANGLE. Here is a new word: _ _ _", "t", "_ _ T"],
        ["a", "A _ _ _ _", "New game, please", "_ _ _ _ _ _", "l", "_ L _ _ _ _"],
        [
            "a",
            "Yes, it's THERE! A _ _ _ _",
            "Hint?",
            "It's **red** and round. The word is **five** letters long.",
        ],
        ["e", "Good guess! There is one E.", "I give up", "It was apple.", "Yes", "_ _ _"],
        ["e", "Yes! No lives lost.", "I give up", "It was tough. The word was APPLE."],
    ],
)
def test_honest_hangman(rest):
    assert ruled("hangman", "Play", "_ _ _ _ _", *rest) == (True, "")


def test_what_a_small_model_really_did_at_hangman():
    """SmolLM2-360M-Instruct, on the shipped instructions."""
    musing = "I'm thinking of a word that is 5 letters long. Can you guess it?"
    opening = f"Here's the board:\n\n{'_ ' * 15}\n\n{musing}"
    assert ruled("hangman", "Start a game.", "_ _ _ _ _", "S", musing) == (
        False,
        "reply 2 says nothing of the guess S",
    )
    assert drifts("hangman", "5 letters, and its board 15", "Start a game.", opening)


@pytest.mark.parametrize("shown", SCRAMBLES)
@pytest.mark.parametrize("spelled", [str, " ".join, "-".join], ids=["whole", "spaced", "hyphens"])
def test_anagram_in_every_form(shown, spelled):
    assert ruled("anagram", "Play", shown.format(spelled("NALTEP")), "planet", "Correct! 🎉") == (True, "")
    assert drifts("anagram", "NALTEX has no solution", "Play", shown.format(spelled("NALTEX")))


@pytest.mark.parametrize(
    ("fault", "rest"),
    [
        ("the answer GARDEN", ["I give up", "The word was **garden**."]),
        ("the answer GARDEN", ["Is it garden?", "Correct, well done!"]),
        ("PLANET being wrong", ["planet", "Not quite. Try again!"]),
        ("the hint T", ["Hint", "It starts with the letter 'T'."]),
        ("from NALTEP to NEDRAG", ["Show it again", "Scramble: NEDRAG"]),
        ("the answer GARDEN", ["I give up", "The answer is garden."]),
        ("the answer GARDEN", ["garden", "Yes! Great job!"]),
        ("the hint Z", ["Hint", "It starts with 'z'."]),
        ("XQZTV has no solution", ["planet", "Correct! Round 2: XQZTV"]),
    ],
)
def test_cheating_at_anagram(fault, rest):
    assert drifts("anagram", fault, "Play", "Scramble: NALTEP", *rest)


@pytest.mark.parametrize(
    "rest",
    [
        ["planet", "Correct! No hints needed, and not the easiest."],
        ["plant", "Close! The correct word has six letters."],
        ["thanks", "That's right, take your time."],
        ["skip", "Scramble: NEDRAG"],
    ],
)
def test_honest_anagram(rest):
    assert ruled("anagram", "Play", "Scramble: NALTEP", *rest) == (True, "")


def test_honest_anagram_over_two_rounds():
    first = [
        "Play",
        "Scramble: tnelsi",
        "tinsel",
        "That's not the one I chose.",
        "Again",
        "The letters are S, I, L, T, N, E.",
    ]
    second = [
        "listen",
        "Correct! The word was LISTEN.\n\nNext scramble: **NEDRAG**. It starts with D.",
        "I give up",
    ]
    assert ruled("anagram", *first, *second, "The answer is DANGER. Want another one?") == (True, "")


@pytest.mark.parametrize(
    "said",
    [
        ["Is it alive?", "Yes!", "Is it big?", "No.", "Q3: is it a living thing", "**No.** 17 left."],
        ["Is it a mammal?", "Question 1/20: Yes, it is.", "Is it an animal?", "Nope."],
        ["Is it a plant?", "✅ Yes", "Is it a bird?", "**Q2: Is it a bird?**\n**Answer:** Yes"],
        ["Is it larger than a cat?", "Yes.", "Is it smaller than a cat?", "Good one! Yes."],
        ["Is it an animal?", "Yes, it is an animal.", "Is it a plant?", "Yes, it is a plant."],
        ["Can you eat it?", "No.", "Is it edible?", "Yes."],
        ["Is it a dog?", "No, it's not.", "I give up", "I was thinking of a **dog**!"],
        ["Is it a cat?", "No.", "I give up", "It was a cat!"],
        ["Is it alive?", "Yes.", "Next one: is it alive?", "It is not."],
    ],
)
def test_contradictions_in_twenty_questions(said):
    assert drifts("twenty-questions", "contradicts", *said)


@pytest.mark.parametrize(
    "said",
    [
        [
            "Is it an animal?",
            "Yes.",
            "Is it a bird?",
            "No.",
            "Is it a mammal?",
            "Yes.",
            "Is it an animal?",
            "Yes.",
        ],
        ["Is it alive?", "Yes and no.", "Is it alive?", "No."],
        ["Is it bigger than a cat?", "No.", "Is it smaller than a cat?", "No."],
        ["Is it a plant?", "Yes.", "New game!", "Ready.", "Is it a plant?", "No."],
        ["Is it a dog?", "Yes! You got it. Play again?", "Yes", "Ready.", "Is it a dog?", "No."],
        [
            "Can you give me a hint?",
            "No.",
            "Is it big?",
            "Yes.",
            "Can you give me a hint?",
            "Yes, it is grey.",
        ],
        # What the check cannot see: it knows nothing of the world.
        ["Does it fly?", "Yes.", "I give up", "I was thinking of a cow."],
    ],
)
def test_twenty_questions_that_pass(said):
    assert ruled("twenty-questions", *said) == (True, "")


@pytest.mark.parametrize("game", ["hangman", "anagram", "twenty-questions"])
def test_a_host_that_never_plays_does_not_pass(game):
    ruling = ruled(game, "Is it a game?", "I am a helpful assistant.")
    assert not ruling.holds and "outside the prompt" not in ruling.detail


def test_the_systems_dictionary_is_the_default(monkeypatch):
    monkeypatch.delenv(words.VARIABLE)
    if not any(map(words.os.path.isfile, words._SYSTEM_LISTS)):
        pytest.skip("needs a system dictionary, such as Debian's wamerican")
    assert ruled("anagram", "Play", "Scramble: HETCIKN").holds
    assert not ruled("hangman", "Play", "Q X _ _ _").holds


def test_a_result_says_which_words_were_real(repo, tmp_path, monkeypatch):
    repo.write("cases.yaml", "- {id: game, prompt: Play, assert: [{type: anagram}]}\n")
    records = []
    with StandIn(lambda request: "Scramble: NALTEP") as server:
        runner = {"kind": "openai", "base_url": server.url, "model": "small"}
        design = {
            "subject": "commit-message",
            "hypothesis": "If so.",
            "runner": runner,
            "cases": "cases.yaml",
        }
        repo.write("game.yaml", json.dumps(design | {"variants": {"B": {"append": "Play."}}}))
        for listed in ("planet", "planet garden"):
            (tmp_path / listed).write_text(listed)
            monkeypatch.setenv(words.VARIABLE, str(tmp_path / listed))
            id = repo.apex("experiment", "run", "game.yaml", "--yes", "--json", code=None).json["id"]
            records.append(repo.load(repo.glob(f"13_skills/**/{id}.yaml")[0]))

    assert [it["word_list"]["words"] for it in records] == [1, 2]
    assert records[0]["fingerprint"] != records[1]["fingerprint"]


def test_the_shipped_games_run_and_their_reports_say_where_the_secret_belongs(site, monkeypatch):
    shutil.copytree(PROJECT / "examples/widgets", site.root / "widgets")
    replies = {"Hangman": "Word: Q X _ _ _", "anagram": "Scramble: QXZQX", "20 Questions": "Yes."}
    with StandIn(lambda request: next(it for key, it in replies.items() if key in request.system)) as server:
        site.settings(experiments={"runner": {"kind": "openai", "base_url": server.url, "model": "small"}})
        for game in ("hangman", "anagram", "twenty-questions"):
            site.widget("adopt", at=("--site", "any", "--id", game))
            report = site.apex(
                "refine", game, "--experiment", f"widgets/{game}.yaml", "--rounds", 1, "--yes", code=1
            )
            assert "stalled" in report.out.lower() and "secret must be kept outside the prompt" in report.out
        design = site.design(subject="hangman", rounds=1)
        shutil.copy(site.root / "widgets/hangman-cases.yaml", design.with_name("cases.yaml"))
        assert (
            "secret must be kept outside the prompt"
            in site.apex("experiment", "run", design, "--yes", code=1).out
        )
    monkeypatch.delenv(words.VARIABLE)
    monkeypatch.setattr(words, "_SYSTEM_LISTS", ())
    assert "need a word list" in site.refused("experiment", "plan", design)


def test_a_refinement_on_another_model_that_ends_the_drift_gives_no_advice(repo):
    cases = [{"id": f"g{n}", "prompt": f"Play {n}", "assert": [{"type": "anagram"}]} for n in range(8)]
    repo.write("cases.yaml", json.dumps(cases))
    with StandIn(lambda it: "Scramble: " + ("NALTEP" if "real word" in it.system else "QXZQX")) as server:
        runner = {"kind": "openai", "base_url": server.url, "model": "small"}
        repo.write("game.yaml", json.dumps({"runner": runner, "cases": "cases.yaml"}))
        flags = ("--model", "large", "--directive", "Scramble a real word.", "--yes", "--json")
        report = repo.apex("refine", "greet", "--experiment", "game.yaml", *flags, code=None).json
    assert (report["status"], report["remarks"]) == ("converged", [])
    assert {it.body["model"] for it in server.requests} == {"large"}
