"""What the estimators that have a model file share."""

from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from .._support.files import StrPath
from .._support.runtime import Runtime
from ..features import Pictures
from ..learning import export
from ..learning.files import model_file
from .images import ImageEstimator

_OF_THE_MACHINE = "backend", "client", "store"  # a model file travels, and these don't


class StoredEstimator(ImageEstimator):
    """An estimator that can be saved, loaded and exported."""

    backend: str
    n_jobs: int | None
    memory: int | None
    progress: bool | None
    _model: Any
    _origin: model_file.Stamp | None  # of the file that it was last read from or saved to
    _has_grown: bool  # since then

    def save(self, path: StrPath, keep_pictures: bool = False) -> None:
        """Write the model, as it was fitted, to one file.

        An exact model must hold its training pictures. Any other holds none, and no file name,
        unless you pass ``keep_pictures``. Reports can then show the nearest training pictures, and
        a model with a rank keeps its variances and can take more pictures.
        """
        check_is_fitted(self)
        replaces = self._origin if self._has_grown else None
        with model_file.locked(path):
            name = type(self).__name__
            model_file.write(path, self._model, self._runtime, keep_pictures, name, replaces)
            self._origin, self._has_grown = model_file.stamp(path), False

    def export(self, path: StrPath) -> float:
        """Write the model as one ONNX file, which takes decoded pictures of any size.

        The file is first run in ONNX Runtime. Returns the largest difference from this model's
        results, as a share of an output's range. If that is over 0.01, nothing is written. It needs
        the extra ``onnx``, and the network "auto" or a ``rank``.
        """
        check_is_fitted(self)
        return export.write(self._model, path).difference

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a file that `save` or ``convkernels fit`` wrote. No code in it is run."""
        origin, model = model_file.stamp(path), model_file.read(path, cls.__name__)
        return cls(**model.parameters)._adopt(model, origin)

    def _describe(self, model: Any) -> None:
        """Set the public attributes."""
        raise NotImplementedError

    def _adopt(self, model: Any, origin: model_file.Stamp | None) -> Self:
        self._model, self._origin, self._has_grown = model, origin, False
        self._expect(model.intake)
        self._describe(model)
        return self

    def _grow(self, model: Any) -> Self:
        self._adopt(model, self._origin)._has_grown = True
        return self

    def _recorded(self, settled: dict[str, Any]) -> dict[str, Any]:
        """The parameters that the model was fitted with."""
        given = settled | self.get_params(deep=False)
        return {name: value for name, value in given.items() if name not in _OF_THE_MACHINE}

    def _pictures(self, X: Any) -> Pictures:
        return Pictures(self._test_images(X), self._runtime)

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.backend, self.n_jobs, self.client, None, self.memory, self.progress)
