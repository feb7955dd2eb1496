import os
import subprocess
import sys
from pathlib import Path

import pytest

from convkernels._support.files import replacing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and /dev")


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("old", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path, old):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(old)
    link.symlink_to("file")
    with replacing(link) as temporary:
        temporary.write_text("new")
        assert mode(temporary) == 0o600
    assert (file.read_text(), mode(file), link.is_symlink()) == ("new", old, True)


def test_a_new_file_follows_the_umask(tmp_path):
    with replacing(tmp_path / "file") as temporary:
        temporary.write_text("new")
    assert mode(tmp_path / "file") == 0o644


def test_an_interruption_leaves_only_the_old_file(tmp_path):
    def write():
        with replacing(tmp_path / "file") as temporary:
            temporary.write_text("new")
            raise SystemExit

    (tmp_path / "file").write_text("old")
    with pytest.raises(SystemExit):
        write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_an_error_names_the_path_that_was_given(tmp_path):
    (tmp_path / "plain").touch()
    with pytest.raises(NotADirectoryError) as caught, replacing(tmp_path / "plain" / "file"):
        pass
    assert Path(caught.value.filename) == tmp_path / "plain" / "file"


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
@pytest.mark.parametrize(("opening", "kept"), [("ab", "earlier\n"), ("wb", "")])
def test_standard_output_is_added_to(tmp_path, name, opening, kept):
    code = (
        "from convkernels._support.files import replacing\nprint('before')\n"
        f"with replacing({name!r}) as path: path.write_text('result\\n')\nprint('after')"
    )
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open(opening) as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == kept + "before\nresult\nafter\n"
