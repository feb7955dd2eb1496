"""The page's web application, and a server for it that only this machine can reach."""

import logging
import secrets
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from ..learning.labelling import Question
from .desk import Desk, Json, Seen
from .folder import Settings
from .saving import Outputs, save
from .task import Task, described

try:
    import flask
    import waitress
except ImportError as error:
    raise ImportError("the labelling page needs the extra page: pip install '.[page]'") from error

LOOPBACK = "127.0.0.1"

_SIDES = {"small": 400, "large": 2000}  # pixels
_MOST_CARDS = 200
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass
class Site:
    """What the server shows. ``opening`` gives the `Desk`, once the features are ready."""

    folder: Path
    labels: Path
    settings: Settings
    outputs: Outputs
    notes: list[str] = field(default_factory=list)
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    opening: Task = field(default_factory=Task)
    saving: Task = field(default_factory=Task)

    @property
    def desk(self) -> Desk:
        return self.opening.result or flask.abort(503, "The features aren't ready yet.")


def application(site: Site) -> flask.Flask:
    """Every address begins with the token. A cookie would be sent to the other ports too."""
    app = flask.Flask(__name__, static_url_path="/<token>/static")
    app.config.update(TRUSTED_HOSTS=[LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=1 << 20)
    _guard(app, site.token)
    _add_labelling(app, site)
    _add_saving(app, site)

    @app.get("/<token>/")
    def index() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/<token>/pictures/<int:row>/<any(small, large):size>")
    def picture(row: int, size: str) -> flask.Response:
        if row >= len(site.desk.folder.files):
            flask.abort(404)
        try:
            content, kind = site.desk.folder.picture(row, _SIDES[size])
        except Exception as error:  # the file has gone or changed, and decoders raise many kinds
            flask.abort(404, described(error))
        return flask.Response(content, 200, {"Cache-Control": "private, max-age=3600"}, kind)

    return app


@contextmanager
def serving(site: Site, port: int) -> Iterator[str]:
    """Serve from other threads, and yield the page's address. With port 0, a free one is taken."""
    try:
        server = waitress.create_server(application(site), host=LOOPBACK, port=port, threads=8)
    except OSError as error:
        raise OSError(f"cannot listen on port {port}: {error.strerror}; try another") from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of pictures is a queue
    Thread(target=server.run, daemon=True).start()
    try:
        yield f"http://{LOOPBACK}:{server.effective_port}/{site.token}/"
    finally:
        server.task_dispatcher.shutdown()  # it lets a label that is being saved finish
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(server._map))


def _guard(app: flask.Flask, token: str) -> None:
    @app.url_value_preprocessor
    def take_token(_: str | None, values: dict[str, Any] | None) -> None:
        flask.g.token = (values or {}).pop("token", "")

    @app.before_request
    def check_request() -> None:
        request = flask.request
        if request.routing_exception:  # such as a host that isn't trusted
            raise request.routing_exception
        if not secrets.compare_digest(flask.g.token.encode(), token.encode()):
            flask.abort(
                403, "Open the address that convkernels label printed. It is new each time."
            )
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(403, "This request comes from another site.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(ValueError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> tuple[Json, int]:
        return {"error": described(error)}, 507 if isinstance(error, OSError) else 400


def _add_labelling(app: flask.Flask, site: Site) -> None:
    def row_of(card: object) -> int:
        return _number(card, "row", len(site.desk.folder.files) - 1)

    def post(handler: Callable[[object], Json]) -> None:
        app.post(f"/<token>/{handler.__name__}", endpoint=handler.__name__)(
            lambda: handler(flask.request.get_json()) | {"summary": site.desk.summary()}
        )

    @app.get("/<token>/status")
    def status() -> Json:
        names = {"folder": site.folder.resolve().name, "labels": str(site.labels)}
        is_ready = site.opening.result is not None
        return _progress(site.opening) | names | {"isReady": is_ready, "notes": site.notes}

    @post
    def questions(body: object) -> Json:
        cards = _field(body, "pending", list)[:_MOST_CARDS]
        pending = [Question(row_of(card), _field(card, "isCheck", bool)) for card in cards]
        count = _number(body, "count", _MOST_CARDS)
        return site.desk.questions(count, pending, _field(body, "onlyChecks", bool))

    @post
    def page(body: object) -> Json:
        view, label = _field(body, "view", str), _field(body, "label", str | None)
        start, count = _number(body, "start", 2**31), _number(body, "count", _MOST_CARDS)
        return site.desk.page(view, label, start, count)

    @post
    def answer(body: object) -> Json:
        answers = []
        for card in _field(body, "cards", list):
            version, guess = _field(card, "version", int), _field(card, "guess", str | None)
            seen = Seen(row_of(card), version, guess, _field(card, "isCheck", bool))
            answers.append((seen, _field(card, "answer", str | None)))
        return site.desk.answer(answers)

    @post
    def undo(body: object) -> Json:
        return site.desk.undo(_field(body, "change", int))

    @post
    def add(body: object) -> Json:
        return site.desk.add_class(_field(body, "name", str))

    @post
    def rename(body: object) -> Json:
        return site.desk.rename_class(_field(body, "old", str), _field(body, "name", str))


def _add_saving(app: flask.Flask, site: Site) -> None:
    starting = Lock()

    def run(task: Task, desk: Desk) -> None:
        with suppress(ValueError, OSError, MemoryError):  # the page shows them
            task.run(lambda: save(desk, site.settings, site.outputs))

    @app.get("/<token>/saving")
    def saving() -> Json:
        files = {
            kind: {"path": str(path), "exists": path.exists()}
            for kind, path in site.outputs._asdict().items()
        }
        command = f"convkernels predict {shlex.quote(str(site.outputs.model))} PICTURES"
        return _progress(site.saving) | files | {"result": site.saving.result, "command": command}

    @app.post("/<token>/saving")
    def start_saving() -> Json:
        with starting:
            if not site.saving.is_running:
                desk, site.saving = site.desk, Task(is_running=True)
                Thread(target=run, args=(site.saving, desk), daemon=True).start()
        return saving()


def _progress(task: Task) -> Json:
    state = {"isRunning": task.is_running, "error": task.error}
    return state | {"title": task.title, "share": task.share}


def _field(body: object, name: str, kind: Any) -> Any:
    if not isinstance(body, dict) or name not in body or not isinstance(body[name], kind):
        raise ValueError(f"The request has no valid {name}.")
    return body[name]


def _number(body: object, name: str, most: int) -> int:
    if not 0 <= (number := int(_field(body, name, int))) <= most:
        raise ValueError(f"The request has no valid {name}.")
    return number
