"""The page's requests, from the first label to the saved model."""

import csv
import errno
import io
import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from PIL import Image

import convkernels as ck
from convkernels import data
from convkernels.page import folder as folder_module

from .pictures import running


def rows_of(path):
    return {row["file"]: row for row in csv.DictReader(path.read_text("utf-8").splitlines())}


def labels_in(path):
    return {name: row["label"] for name, row in rows_of(path).items() if row["label"]}


def test_from_the_first_label_to_a_saved_model(tab, root, truth):
    before = {path: path.read_bytes() for path in root.glob("*.png")}
    assert "two classes" in saved(tab)["error"]
    for _ in range(4):
        summary = tab.answer(cards := tab.ask(), truth)["summary"]
    assert [card["guess"] is None for card in cards] == [card["isCheck"] for card in cards]
    assert summary["labelled"] == 48
    assert summary["figure"]["accuracy"] > 0.8

    result = saved(tab)["result"]
    labelled, guesses = labels_in(tab.table), labels_in(tab.site.outputs.guesses)
    assert sorted([*labelled, *guesses]) == sorted(truth)
    assert np.mean([truth[name] == guess for name, guess in guesses.items()]) > 0.8
    assert (result["labels"], result["guesses"]) == (48, len(guesses))
    assert result["figure"]["checks"] == summary["figure"]["checks"]
    model = ck.KernelClassifier.load(tab.site.outputs.model)
    assert model.predict([root / name for name in guesses]).tolist() == list(guesses.values())
    assert {path: path.read_bytes() for path in root.glob("*.png")} == before


def saved(tab):
    state = tab.post("saving")
    while state["isRunning"]:
        time.sleep(0.02)
        state = tab.client.get(tab.base + "saving").json
    return state


@pytest.mark.filterwarnings("ignore:.*left out")
def test_fit_reads_the_table_with_its_skipped_and_undone_rows(tab, root, truth):
    cards = tab.ask()
    tab.answer(cards[:10], truth)
    tab.answer(cards[10:11], None)
    tab.post("undo", change=tab.answer(cards[11:], "bag")["change"])
    train = data.load(root).train
    found = dict(zip(train.names, train.labels, strict=True))
    assert found == labels_in(tab.table)
    assert found.keys() - {"0 again.png", "0.png"} == {x["name"] for x in cards[:10]} - {
        "0.png",
        "0 again.png",
    }


def test_identical_files_are_shown_once_and_share_a_label(tab):
    cards = tab.ask(100)
    (card,) = [each for each in cards if each["copies"] == 2]
    assert len(cards) == 60
    tab.answer([card], "boot")
    assert labels_in(tab.table) == {"0.png": "boot", "0 again.png": "boot"}


def test_starting_again_resumes_without_computing(tab, root, truth, start, monkeypatch):
    for _ in range(4):
        summary = tab.answer(tab.ask(), truth)["summary"]
    monkeypatch.delattr(folder_module, "_computed")
    again = start(root)
    resumed = again.post("add", name="bag")["summary"]
    for each in (summary, resumed):
        each["classes"].sort(key=lambda one: one["name"])
    assert resumed == summary
    assert again.ask() == tab.ask()


def test_changed_pictures_are_computed_again_and_bad_ones_left_out(root, start):
    (root / "1.png").write_bytes(b"not a picture")
    deep = np.asarray(Image.open(root / "2.png")).astype(np.uint16) * 257
    Image.fromarray(deep).save(root / "deep.tif")
    with pytest.warns(UserWarning, match="can't be read are left out: 1.png"):
        tab = start(root)
    cards = {card["name"]: card for card in tab.ask(100)}
    assert "1.png" not in cards
    shown = tab.client.get(f"{tab.base}pictures/{cards['deep.tif']['row']}/large")
    np.testing.assert_allclose(Image.open(io.BytesIO(shown.data)), deep / 257, atol=10)


def test_class_folders_are_taken_up_and_a_wrong_label_is_reviewed(root, truth, start):
    (root / "0 again.png").unlink()
    filed = {f"{k}.png": truth[f"{k}.png"] for k in range(50)}
    wrong = next(name for name in filed if filed[name] == "trousers")
    for name, label in (filed | {wrong: "boot"}).items():
        (root / label).mkdir(exist_ok=True)
        shutil.move(root / name, root / label)
    tab = start(root)
    first, *_ = tab.page("review")
    assert (first["name"], first["label"], first["guess"]) == (f"boot/{wrong}", "boot", "trousers")
    assert tab.answer([first], "trousers")["summary"]["open"] == 10
    assert len(labels_in(tab.table)) == 50
    assert rows_of(tab.table)[first["name"]]["how"] == "revised"
    assert first["name"] in [card["name"] for card in start(root).page("labelled", "trousers")]


def test_a_label_that_is_kept_is_not_reviewed_again(tab, root, truth, start):
    cards = tab.ask(40)
    wrong = next(card["name"] for card in cards if truth[card["name"]] == "trousers")
    tab.answer(cards, truth | {wrong: "boot"})
    tab.answer([card for card in tab.page("review") if card["name"] == wrong], "boot")
    assert wrong not in [card["name"] for card in start(root).page("review")]
    assert rows_of(tab.table)[wrong]["how"] == "unaided"


def test_confirmed_guesses_are_asked_again_as_checks_and_a_skip_keeps_them(tab, truth):
    tab.answer(tab.ask(), truth)
    for name in ["bag", "boot", "trousers"] * 3:  # a guess may move to a class that is done
        summary = tab.answer(tab.page("guesses", name), name)["summary"]
    assert (summary["open"], summary["figure"], tab.ask()) == (0, None, [])
    (check,) = tab.post("questions", count=1, pending=[], onlyChecks=True)["cards"]
    assert (check["label"], check["guess"]) == (None, None)
    assert tab.answer([check], None)["summary"]["labelled"] == 60


def test_a_skipped_picture_waits_in_its_own_list(tab):
    card, *_ = tab.ask()
    tab.answer([card], None)
    assert card["row"] not in [each["row"] for each in tab.ask(100)]
    assert tab.answer(tab.page("labelled"), "bag")["summary"]["skipped"] == 0


def test_a_stale_tab_neither_overwrites_nor_undoes_the_others_label(tab):
    card, *_ = tab.ask()
    first = tab.answer([card], "bag")
    assert tab.answer([card], "boot")["stale"] == tab.answer([card], None)["stale"] == [card["row"]]
    assert labels_in(tab.table)[card["name"]] == "bag"
    tab.answer(first["cards"], "boot")
    assert tab.post("undo", change=first["change"])["rows"] == []
    assert labels_in(tab.table)[card["name"]] == "boot"


def test_two_servers_and_an_editor_lose_no_label(tab, root, truth, start):
    other, cards = start(root), [card for card in tab.ask(25) if card["copies"] == 1]
    tab.answer(cards[:1], truth)
    with tab.table.open("a") as file:
        file.write(f"{cards[1]['name']},{truth[cards[1]['name']]}\n")
    with ThreadPoolExecutor(2) as pool:
        work = zip((tab, other), (cards[2::2], cards[3::2]), strict=True)
        list(pool.map(lambda each: [each[0].answer([card], truth) for card in each[1]], work))
    assert labels_in(tab.table) == {card["name"]: truth[card["name"]] for card in cards}


def test_a_full_disk_is_reported_and_changes_nothing(tab, root, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    first, second, *_ = tab.ask()
    tab.answer([first], "bag")
    before, files = tab.table.read_bytes(), set(root.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "labels.csv: No space left" in tab.answer([second], "bag", 507)["error"]
        assert (tab.table.read_bytes(), set(root.iterdir())) == (before, files)
        assert len(tab.page("labelled", "bag")) == 1
    assert tab.answer([second], "bag")["summary"]["labelled"] == 2


def test_classes_are_renamed_merged_and_removed(tab):
    def names(result):
        return [each["name"] for each in result["summary"]["classes"]]

    for card, label in zip(tab.ask(), ["bga", "boot", "shoe"], strict=False):
        tab.answer([card], label)
    assert tab.post("add", name=" Boot ")["name"] == "boot"
    assert names(tab.post("rename", old="bga", name="bag")) == ["bag", "boot", "shoe"]
    assert names(merged := tab.post("rename", old="shoe", name="boot")) == ["bag", "boot"]
    assert set(labels_in(tab.table).values()) == {"bag", "boot"}
    assert names(tab.post("undo", change=merged["change"])) == ["bag", "boot", "shoe"]
    tab.post("rename", 400, old="bag", name="")
    tab.post("add", name="spare")
    assert "spare" not in names(tab.post("rename", old="spare", name=""))


@pytest.mark.parametrize("name", ["", "  ", "N/A", "a;b", "a\0b", "x" * 101])
def test_a_name_that_fit_would_misread_is_refused(tab, name):
    tab.post("add", 400, name=name)
    tab.answer(tab.ask(1), name, 400)
    assert not tab.table.exists()


@pytest.mark.parametrize("change", [{"row": -1}, {"row": 60}, {"row": "0"}, {"version": None}])
def test_a_malformed_answer_is_refused(tab, change):
    tab.answer([tab.ask()[0] | change], "bag", 400)
    assert not tab.table.exists()


def test_every_address_needs_the_token_and_this_host_and_origin(tab):
    for rule in tab.client.application.url_map.iter_rules():
        values = {"token": "TOKEN", "row": 0, "size": "small", "filename": "main.js"}
        address = rule.build({name: values[name] for name in rule.arguments})[1]
        send = tab.client.get if "GET" in rule.methods else tab.client.post
        assert send(address, json={}).status_code == 403
        address = address.replace("TOKEN", tab.site.token)
        assert send(address, json={}, headers={"Host": "example.invalid"}).status_code == 400
        for origin in ("http://example.invalid", "http://localhost:1", "null"):
            assert send(address, json={}, headers={"Origin": origin}).status_code == 403
    with tab.client.get(tab.base, headers={"Origin": "http://localhost"}) as page:
        assert "default-src 'self'" in page.headers["Content-Security-Policy"]
        assert page.status_code == 200


@pytest.mark.parametrize(
    "address", ["pictures/60/small", "pictures/0.png", "labels.csv", "static/..%2fserver.py"]
)
def test_only_listed_pictures_are_served(tab, address):
    assert tab.client.get(tab.base + address).status_code == 404


def test_the_command_serves_on_loopback_and_a_killed_one_loses_nothing(root):
    def call(address, **body):
        content = json.dumps(body).encode() if body else None
        request = Request(address, content, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)

    with running(root) as (process, address):
        assert address.startswith("http://127.0.0.1:")
        while not call(address + "status")["isReady"]:
            time.sleep(0.05)
        card, *_ = call(address + "questions", count=1, pending=[], onlyChecks=False)["cards"]
        call(address + "answer", cards=[card | {"answer": "bag"}])
        process.send_signal(signal.SIGKILL)
    assert labels_in(root / "labels.csv")[card["name"]] == "bag"
