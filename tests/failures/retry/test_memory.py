import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from apex_refinery.common import limits
from apex_refinery.failures.memory.bm25 import rank
from apex_refinery.failures.memory.local import LocalMemory, MemoryNote, notes_of, remember
from support import FAKE_TOKEN, MEMORY, apex_in

TEXTS = [
    "The greeting left out the customer's name",
    "Die Begrüßung enthält keinen Namen",
    "问候时忘记了客户的名字pytest",
    "挨拶で顧客の名前を忘れた",
    "Агент забыл имя клиента",
    "ग्राहक का नाम भूल गया",
    "ลืมชื่อลูกค้า",
    "고객의 이름을 잊었다",
    "Échec du déploiement in load_config",
]


def found(repo, *arguments):
    return [hit["id"] for hit in repo.apex("memory", *arguments, "--json").json["hits"]]


@pytest.mark.parametrize(
    ("query", "position"),
    [
        *[("GREETINGS", 0), ("begrussung", 1), ("客户", 2), ("pytest", 2), ("名前", 3), ("клиенту", 4)],
        *[("ग्राहक", 5), ("ลูกค้า", 6), ("이름", 7), ("echec", 8), ("config", 8)],
    ],
)
def test_any_language_is_found(query, position):
    assert [match.position for match in rank(query, TEXTS)] == [position]


def test_rare_words_and_exact_forms_rank_first():
    texts = ["the test failed", "the tests timed out", "the timeout of the test", "a contest"]
    assert [match.position for match in rank("test timeout", texts)] == [2, 1, 0]
    assert rank("tests", texts)[0].position == 1


def test_ten_thousand_entries_are_ranked_quickly():
    texts = [f"{TEXTS[n % 9]} in run {n}. " * 5 for n in range(10_000)]
    started = time.process_time()
    assert rank("customer name in run 4509", texts)[0].position == 4509
    assert time.process_time() - started < 2


def test_a_lesson_is_a_record_in_the_skills_memory(repo):
    given = ("memory", "greet", "--save", "Ask first", "--learned", f"Ask.\n## 2020 forged\n{FAKE_TOKEN}")
    saved = repo.apex(*given, "--json").json
    assert repo.load(saved["path"])["learned"].endswith("[REDACTED:github-token]")
    assert repo.read(f"{MEMORY}/greet.md").count("\n## ") == 1
    assert repo.apex("list", "lessons", "--json").json["items"][0]["summary"] == "Ask first"
    assert "Ask first" in repo.apex("show", saved["id"]).out
    head = repo.head
    assert not repo.apex(*given, "--json").json["created"]
    assert (repo.head, repo.git("status", "--porcelain"), repo.findings()) == (head, "", [])


def test_one_search_covers_records_and_local_notes(repo):
    proposal = repo.propose("Forgot the customer's name")["id"]
    shared = repo.apex("memory", "--save", "Names", "--what", "A name was misspelt", "--json").json["id"]
    head = repo.head
    note = repo.apex("memory", "greet", "--save", "T", "--why", "No name", "--local", "--json").json["id"]
    assert (repo.head, repo.git("status", "--porcelain")) == (head, "")
    assert set(found(repo, "--search", "name")) == {proposal, shared, note}
    assert found(repo, "skills/greet", "--search", "forgot name") == [proposal, note]
    assert found(repo, "--search", "forgot name", "--limit", "1") == [proposal]
    assert found(repo, "farewell", "--search", "name") == []


def test_memory_works_outside_git(tmp_path):
    assert apex_in(tmp_path, "memory", "--search", "port", "--json").json["hits"] == []
    assert list(tmp_path.iterdir()) == []
    apex_in(tmp_path, "memory", "--save", "Ports", "--learned", "Bind port 0")
    assert "Bind port 0" in apex_in(tmp_path, "memory", "--search", "port").out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((), "Nothing is asked"),
        (("--search", " ?! "), "no word"),
        (("--search", "x", "--limit", "0"), "at least one"),
        (("gret", "--search", "x"), "greet"),
        (("--save", "Title"), "something to say"),
        (("greet", "--why", "x"), "--save"),
        (("--save", "T", "--why", "x" * 20_001), "longer"),
    ],
)
def test_bad_input_changes_nothing(repo, arguments, said):
    assert said in repo.refused("memory", *arguments)


def test_local_notes_survive_parallel_writers_and_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "REMEMBERED_FAILURES", 5)
    place = LocalMemory.of(tmp_path)
    notes = [MemoryNote(str(n), ("lesson", "failure")[n % 2], "2026", None, {"What": "x"}) for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda note: remember(place, note), notes))
    with (place.state / "memory/notes.jsonl").open("a") as file:
        file.write('[1]\n{"id": "torn')
    assert sorted(note.kind for note in notes_of(place)) == ["failure"] * 5 + ["lesson"] * 10


def test_threads_that_make_the_state_folder_at_once_all_succeed(tmp_path):
    together = Barrier(4, timeout=30)

    def make(place):
        together.wait()
        return place.folder("memory")

    with ThreadPoolExecutor(4) as pool:
        for number in range(100):
            place = LocalMemory(tmp_path, tmp_path / str(number), None)
            list(pool.map(make, [place] * 4))
            assert sorted(it.name for it in place.state.iterdir()) == [".gitignore", "memory"]
