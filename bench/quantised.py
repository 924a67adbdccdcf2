"""Time weft beside ONNX Runtime on the processor, on quantised models.

    python quantised.py --weft ./weft --threads 2 --rounds 3

The models are quantised by ONNX Runtime's own tools. Flags and columns are those of broad.py.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import broad
import numpy as np
import workloads
from broad import Model
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import onnx


class SavedInputs(CalibrationDataReader):  # type: ignore[misc]
    """Calibrates on the inputs that lie beside the model."""

    def __init__(self, folder: Path) -> None:
        self.feeds = iter([{file.stem: np.load(file) for file in folder.glob("x*.npy")}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def static(form: QuantFormat, activations: QuantType) -> Callable[[Path], None]:
    def quantize(model: Path) -> None:
        inputs = SavedInputs(model.parent)
        quantize_static(onnx.load(model), model, inputs, form, per_channel=True, activation_type=activations)

    return quantize


def to_int4_with_int8_activations(model: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, model)


resnet50 = partial(workloads.vision, "resnet50", 1)
mobilenetv2 = partial(workloads.vision, "mobilenet_v2", 1)
# Activations are rounded to 8 bits in each layer, so a last-place difference can move one by a whole step.
TOLERANCE = 2e-2

MODELS = {
    "resnet50-qdq": Model(resnet50, static(QuantFormat.QDQ, QuantType.QUInt8), TOLERANCE),
    "resnet50-qlinear": Model(resnet50, static(QuantFormat.QOperator, QuantType.QUInt8), TOLERANCE),
    "mobilenetv2-qdq": Model(mobilenetv2, static(QuantFormat.QDQ, QuantType.QUInt8), TOLERANCE),
    "mobilenetv2-qdq-signed": Model(mobilenetv2, static(QuantFormat.QDQ, QuantType.QInt8), TOLERANCE),
    "minilm-int8": broad.MODELS["minilm-int8"],
    "gpt2-decode-4bit": broad.MODELS["gpt2-decode-4bit"],
    "gpt2-decode-4bit-level4": Model(broad.decoder, to_int4_with_int8_activations, TOLERANCE),
}

if __name__ == "__main__":
    raise SystemExit(broad.main(__doc__, MODELS))
