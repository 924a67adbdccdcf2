"""weft as an ONNX back end, for onnx.backend.test and the tools that take one. It needs the onnx package."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from onnx.backend import base

import onnx
import weft

__all__ = ["Backend", "PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _is_sequence(declared: onnx.TypeProto) -> bool:
    return declared.HasField("sequence_type") or declared.optional_type.elem_type.HasField("sequence_type")


def _items(outputs: Mapping[str, Any], sequence: str) -> list[Any]:
    items: list[Any] = []
    while (name := f"{sequence}[{len(items)}]") in outputs:
        items.append(outputs[name])
    return items


class PreparedModel(base.BackendRep):
    """A model that is loaded on a device."""

    def __init__(self, model: onnx.ModelProto, adapter: str) -> None:
        path = Path(tempfile.mkdtemp(prefix="weft"), "model.onnx")
        cleanup = ExitStack()
        weakref.finalize(self, cleanup.close)
        cleanup.callback(shutil.rmtree, path.parent, ignore_errors=True)
        path.write_bytes(model.SerializeToString())
        self._sequences = {port.name for port in model.graph.input if _is_sequence(port.type)}
        with weft.Device(adapter) as device:
            self._model = cleanup.enter_context(weft.Model(device, path))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:  # noqa: ANN401
        """Takes arrays by name, in the order of the inputs, or one alone. Gives the outputs, by position or name."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(arrays) > len(self._model.inputs):
                message = f"{len(arrays)} inputs were given; the model takes {len(self._model.inputs)}"
                raise weft.Error(message, weft.Status.INVALID)
            inputs = {port.name: array for port, array in zip(self._model.inputs, arrays, strict=False)}
        present: dict[str, Any] = {}
        for name, value in inputs.items():
            if name in self._sequences:
                present |= {f"{name}[{i}]": item for i, item in enumerate(value or [])}
            elif value is not None:
                present[name] = value
        outputs, names = self._model.run(present), [port.name for port in self._model.outputs]
        values = [outputs[name] if name in outputs else _items(outputs, name) for name in names]
        return base.namedtupledict("Outputs", names)(*values)


class Backend(base.Backend):
    """A device is "CPU" or "CUDA[:N]" as ONNX spells them, or any other adapter of weft's, such as "vulkan"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return any(device.lower() in (adapter.id, adapter.id.partition(":")[0]) for adapter in weft.adapters())

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:  # noqa: ANN401
        return PreparedModel(model, device.lower())

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,  # noqa: ANN401
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,  # noqa: ANN401
    ) -> tuple[Any, ...]:
        """Runs one node, in the newest operator set unless opset_version names another."""
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, outputs), opset_imports=[opset])
        return cls.prepare(model, device).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
