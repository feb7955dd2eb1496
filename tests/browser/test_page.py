"""The labelling page in Chromium, on the real command. Run it with ``make test-browser``."""

import csv
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import convkernels as ck
from tests.page.pictures import running, write_pictures

MARKUP = "<img src=x onerror=alert(1)>"
CLASSES = ["trousers", "boot", MARKUP]  # the last stands for the bags
QUIET = "gpu", "quic", "background-networking", "component-update", "sync"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{each}" for each in QUIET)]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


class User:
    """Someone at one tab, who knows each picture's class."""

    def __init__(self, browser, address, truth, width=1280):
        self.page = browser.new_page(viewport={"width": width, "height": 760})
        self.truth, self.faults = truth, []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", lambda x: x.url.startswith(address) or self.faults.append(x.url))
        self.page.goto(address)
        self.page.wait_for_selector("#desk:not([hidden])", timeout=120_000)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.page.wait_for_selector("body[aria-busy=false]")

    def framed(self):
        return self.page.get_attribute(".card.framed", "title")

    def key_for(self, name):
        return str(1 + CLASSES.index(self.truth[name]))

    def shown(self):
        return self.page.eval_on_selector_all(".card", "cards => cards.map(card => card.title)")


def saved_labels(root):
    rows = csv.DictReader((root / "labels.csv").read_text("utf-8").splitlines())
    return {row["file"]: row["label"] for row in rows if row["label"]}


@pytest.fixture
def folder(tmp_path):
    truth = write_pictures(root := tmp_path / "things", 90)
    (root / "0.png").rename(root / f"{MARKUP}.png")
    truth[f"{MARKUP}.png"] = truth.pop("0.png")
    return root, {name: MARKUP if label == "bag" else label for name, label in truth.items()}


def test_by_keyboard_from_the_first_label_to_a_saved_model(browser, folder):
    root, truth = folder
    with running(root) as (_, address):
        user = User(browser, address, truth)
        page = user.page
        for name in CLASSES:
            page.keyboard.type(name)
            user.press("Enter", "n")
        user.press("Escape")
        expect(page.locator("#class-list .name")).to_have_text(CLASSES)

        first = user.framed()
        user.press(user.key_for(first))
        assert saved_labels(root) == {first: truth[first]}
        user.press("z")
        assert (saved_labels(root), user.framed()) == ({}, first)

        labels = {}
        for _ in range(4):  # a screenful of keys, without waiting for the server
            shown = user.shown()
            user.press(*map(user.key_for, shown))
            labels |= {name: truth[name] for name in shown}
        assert saved_labels(root) == labels
        expect(page.locator("#basis")).to_contain_text("random checks")
        expect(page.locator(".card", has_text="random check").locator(".guess")).to_have_count(0)

        user.press("v")
        expect(page.locator("#large")).to_have_attribute("alt", skipped := user.framed())
        user.press("s", "Escape")
        assert skipped not in user.shown()

        user.press("g")
        confirmed = user.shown()
        page.wait_for_function("() => [...document.images].every(image => image.complete)")
        user.press("Shift+Enter")
        assert saved_labels(root) == labels | dict.fromkeys(confirmed, "trousers")

        user.press("b")
        wrong = next(name for name in user.shown() if truth[name] == "trousers")
        user.press(*["ArrowRight"] * user.shown().index(wrong), "2")
        user.press("r")
        user.press(*["ArrowRight"] * user.shown().index(wrong), "1")
        assert saved_labels(root)[wrong] == "trousers"

        user.press("m")
        user.press("Enter")
        expect(page.locator("#saving-title")).to_have_text("The model is saved", timeout=120_000)
        assert user.faults == []
    model = ck.KernelClassifier.load(root.parent / "things.model")
    assert model.score([root / name for name in truth], list(truth.values())) > 0.9
    guesses = (root.parent / "things-guesses.csv").read_text("utf-8").splitlines()
    assert len(guesses) - 1 == len(truth) - len(saved_labels(root))


def test_by_mouse_in_a_narrow_window_beside_another_tab_until_the_server_dies(browser, folder):
    root, truth = folder
    (root / "labels.csv").write_text("file,label\n1.png,boot\n2.png,trousers\n3.png,\n")
    with running(root) as (process, address):
        user, other = User(browser, address, truth, 360), User(browser, address, truth)
        page, chosen = user.page, user.shown()[:2]
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
        for k in range(2):
            page.locator(".card img").nth(k).click()
        page.locator("#class-list .class", has_text="boot").click()
        user.press()
        labels = {"1.png": "boot", "2.png": "trousers"} | dict.fromkeys(chosen, "boot")
        assert saved_labels(root) == labels

        assert other.framed() == chosen[0]
        other.press("2")
        expect(other.page.locator("#toast")).to_contain_text("labelled elsewhere")
        assert not set(chosen) & set(other.shown())

        process.kill()
        process.wait()
        unsaved = user.framed()
        user.press("1")
        expect(page.locator("#alarm")).to_contain_text("Not saved")
        assert (user.framed(), saved_labels(root)) == (unsaved, labels)
        assert user.faults == other.faults == []
