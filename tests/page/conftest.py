import shutil

import pytest

from convkernels.page.desk import Desk
from convkernels.page.folder import Folder, Settings
from convkernels.page.saving import Outputs
from convkernels.page.server import Site, application
from convkernels.page.start import folder_labels, open_folder

from .pictures import write_pictures


class Tab:
    """A server on ``root``, started as the command starts it, and a client like the page."""

    def __init__(self, root):
        self.table, settings = root / "labels.csv", Settings()
        names, sheet = open_folder(root, self.table)
        outputs = Outputs(root.parent / "my.model", root.parent / "my-guesses.csv")
        self.site = Site(root, self.table, settings, outputs)
        folder = Folder(root, names, settings, root / ".labels.csv.features")
        self.site.opening.run(lambda: Desk(folder, sheet, folder_labels(names, sheet)))
        self.client, self.base = application(self.site).test_client(), f"/{self.site.token}/"

    def post(self, address, status=200, **body):
        response = self.client.post(self.base + address, json=body)
        assert response.status_code == status, response.text
        return response.json

    def ask(self, count=12):
        return self.post("questions", count=count, pending=[], onlyChecks=False)["cards"]

    def page(self, view, label=None):
        return self.post("page", view=view, label=label, start=0, count=200)["cards"]

    def answer(self, cards, label, status=200):
        """``label`` is one for all, or a dictionary by name."""
        own = label.get if isinstance(label, dict) else lambda _: label
        return self.post("answer", status, cards=[x | {"answer": own(x["name"])} for x in cards])


@pytest.fixture(scope="session")
def _original(tmp_path_factory):
    root = tmp_path_factory.mktemp("page") / "pictures"
    truth = write_pictures(root)
    shutil.copy(root / "0.png", root / "0 again.png")
    Tab(root)  # the copies of this folder then have its features
    return root, truth | {"0 again.png": truth["0.png"]}


@pytest.fixture
def root(_original, tmp_path):
    return shutil.copytree(_original[0], tmp_path / "pictures")


@pytest.fixture
def truth(_original):
    return _original[1]


@pytest.fixture
def start():
    return Tab


@pytest.fixture
def tab(root):
    return Tab(root)
