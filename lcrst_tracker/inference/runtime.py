"""Runs an ONNX model on ONNX Runtime or on OpenCV."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from ..core.errors import InputError
from .graph import OnnxGraph, Shape

OPENCV_VERSION = tuple(int(part) for part in cv2.__version__.split(".")[:2])
_FATAL_LOG_SEVERITY = 4  # ONNX Runtime's other errors are reported as exceptions


def resolve_runtime(runtime: str) -> str:
    """Resolve a value of the `runtime` setting to "onnxruntime" or "opencv"."""
    if runtime == "opencv":
        return "opencv"
    import_failure = _describe_onnx_runtime_import_failure()
    if runtime == "onnxruntime" and import_failure:
        raise InputError(f"runtime: ONNX Runtime {import_failure}")
    return "opencv" if import_failure else "onnxruntime"


@cache
def _describe_onnx_runtime_import_failure() -> str:
    """Return why ONNX Runtime cannot be imported, or "" if it can."""
    if find_spec("onnxruntime") is None:
        return "is not installed (pip install onnxruntime)"
    try:
        importlib.import_module("onnxruntime")
    except Exception as error:  # a build for another NumPy version raises various types
        return f"is installed, but cannot be imported: {error}"
    return ""


def read_graph(path: Path) -> OnnxGraph:
    """Parse an ONNX file, or raise an `InputError` that names it."""
    try:
        return OnnxGraph(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"weights: cannot read {path}: {error}") from None


class OnnxModel:
    """One ONNX file, loaded for fixed input shapes. It is thread-safe.

    Attributes:
        output_sizes: the number of values in each output, ordered as `output_names`.
    """

    def __init__(
        self,
        path: Path,
        runtime: str,
        input_shapes: Mapping[str, Shape],
        output_names: Sequence[str],
        reshape_sizes: Mapping[int, int] | None = None,
        final_reshape: Shape | None = None,
    ) -> None:
        """Load the model and run it once, so that a failure is an `InputError` here.

        Args:
            runtime: a result of `resolve_runtime`.
            reshape_sizes: see `OnnxGraph.update_reshape_sizes`.
            final_reshape: see `OnnxGraph.replace_final_reshape`.
        """
        self._input_names = list(input_shapes)
        graph = read_graph(path)
        session_class = _OnnxRuntimeSession if runtime == "onnxruntime" else _OpenCvSession
        try:
            if reshape_sizes:
                graph.update_reshape_sizes(reshape_sizes)
            if final_reshape:
                graph.replace_final_reshape(final_reshape)
            self._session = session_class(graph, input_shapes, list(output_names))
            zero_inputs = [np.zeros(shape, np.float32) for shape in input_shapes.values()]
            self.output_sizes = [output.size for output in self.run_inference(*zero_inputs)]
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            runtime_name = f"OpenCV {cv2.__version__}" if runtime == "opencv" else "ONNX Runtime"
            raise InputError(f"weights: {runtime_name} cannot run {path}: {error}") from error

    def run_inference(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Map float32 `inputs`, ordered as `input_shapes`, to outputs ordered as `output_names`."""
        return self._session.run_inference(dict(zip(self._input_names, inputs, strict=True)))


class _OnnxRuntimeSession:
    def __init__(
        self, graph: OnnxGraph, input_shapes: Mapping[str, Shape], output_names: list[str]
    ) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL_LOG_SEVERITY
        model_bytes = graph.serialize_model(input_shapes, output_names)
        self._session = onnxruntime.InferenceSession(model_bytes, options, ["CPUExecutionProvider"])
        self._output_names = output_names

    def run_inference(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(self._output_names, inputs)


class _OpenCvSession:
    def __init__(
        self, graph: OnnxGraph, input_shapes: Mapping[str, Shape], output_names: list[str]
    ) -> None:
        graph.convert_clip_inputs_to_attributes()
        if OPENCV_VERSION < (4, 6):
            graph.decompose_hard_activations()
        model_bytes = graph.serialize_model(input_shapes, output_names)
        self._net = cv2.dnn.readNetFromONNX(np.frombuffer(model_bytes, np.uint8))
        self._output_names = output_names
        self._lock = threading.Lock()  # the net stores its inputs, and reuses its output buffers

    def run_inference(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        with self._lock:
            for name, value in inputs.items():
                self._net.setInput(value, name)
            return [output.copy() for output in self._net.forward(self._output_names)]
