"""Fetch a pretrained model from Hugging Face, and export it to ONNX unless it is published so.

    python export.py resnet50 models/resnet50

The folder receives model.onnx, with labels.txt or tokenizer.json where the model has them.
It needs torch, transformers, onnx and onnxruntime; DETR needs timm, the -dynamo forms onnxscript,
Mask R-CNN torchvision, smollm2-genai onnxruntime-genai, and LightGBM lightgbm and onnxmltools.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download

import onnx

Axes = dict[int, str]
Inputs = dict[str, tuple[torch.Tensor, Axes]]
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
TEXT: Axes = {0: "batch", 1: "length"}


class Wrapped(torch.nn.Module):
    """A model with a forward pass that takes and gives plain tensors."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., object]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> object:
        return self.call(*inputs)


def write(folder: Path, module: Wrapped, inputs: Inputs, outputs: list[str], dynamo: bool = False) -> None:
    axes = {name: varying for name, (_, varying) in inputs.items()}
    options: dict[str, Any] = {"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes}
    tensors = tuple(x for x, _ in inputs.values())
    path = folder / "model.onnx"
    torch.onnx.export(
        module.eval(), tensors, path, input_names=list(inputs), output_names=outputs, dynamo=dynamo, **options
    )


def published(repository: str, file: str, folder: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, file), folder / "model.onnx")


def classifier(repository: str, folder: Path, dynamo: bool = False) -> None:
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    (folder / "labels.txt").write_text("".join(f"{label}\n" for _, label in sorted(model.config.id2label.items())))
    inputs = {"pixel_values": (torch.randn(2, 3, 224, 224), {0: "batch"})}
    write(folder, Wrapped(model, lambda x: model(x).logits), inputs, ["logits"], dynamo)


def bert(folder: Path, dynamo: bool = False) -> None:
    model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    inputs = {name: (torch.ones(2, 9, dtype=torch.int64), TEXT) for name in ("input_ids", "attention_mask")}
    inputs["attention_mask"][0][0, -1] = 0  # Else the mask is traced away.
    write(folder, Wrapped(model, lambda ids, mask: model(ids, mask).last_hidden_state), inputs, ["hidden"], dynamo)


def detr(folder: Path) -> None:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    inputs = {"pixel_values": (torch.randn(1, 3, 256, 320), {0: "batch", 2: "height", 3: "width"})}
    write(folder, Wrapped(model, lambda x: model(x, return_dict=False)[:2]), inputs, ["logits", "boxes"])


def causal_bias(length: int, past: int, dtype: torch.dtype) -> torch.Tensor:
    hidden = torch.arange(past + length)[None, :] > torch.arange(length)[:, None] + past
    return (hidden.to(dtype) * torch.finfo(dtype).min)[None, None]


def decoder(model: torch.nn.Module, folder: Path) -> None:
    """Write a language model that takes new tokens and its cache, and gives the next token's logits."""
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]

    def step(ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(config=config)
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        length, seen = ids.shape[1], past[0].shape[2]
        mask, positions = causal_bias(length, seen, model.dtype), (torch.arange(length) + seen)[None]
        result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache, logits_to_keep=1)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    inputs = {"input_ids": (torch.ones(1, 3, dtype=torch.int64), TEXT)}
    for part in parts:
        past = torch.zeros(1, heads, 2, config.hidden_size // config.num_attention_heads, dtype=model.dtype)
        inputs[f"past_key_values.{part}"] = (past, {0: "batch", 2: "past"})
    write(folder, Wrapped(model, step), inputs, ["logits", *(f"present.{part}" for part in parts)])


def language_model(repository: str, folder: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, "tokenizer.json"), folder / "tokenizer.json")
    decoder(transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32), folder)


def smollm_4bit(folder: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    language_model(SMOLLM, folder)
    quantizer = MatMulNBitsQuantizer(onnx.load(folder / "model.onnx"), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, folder / "model.onnx")


def whisper(folder: Path) -> None:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def transcribe(features: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        mask = causal_bias(ids.shape[1], 0, model.dtype)
        return model(features, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False).logits

    inputs = {
        "features": (torch.randn(1, 80, 3000), {0: "batch"}),
        "input_ids": (torch.ones(1, 3, dtype=torch.int64), TEXT),
    }
    write(folder, Wrapped(model, transcribe), inputs, ["logits"])


def smollm_genai(folder: Path, *extra_options: str) -> None:
    """Write what ONNX Runtime GenAI's model builder makes by default for int4 on a processor."""
    with tempfile.TemporaryDirectory() as cache:
        options = ["-m", SMOLLM, "-o", str(folder), "-p", "int4", "-e", "cpu", "-c", cache]
        options += ["--extra_options", "hf_token=false", *extra_options]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)


def float_form(name: str, folder: Path) -> Path:
    """Return the model that another is made from. It is exported beside that one, unless it is there."""
    model = folder.parent / name / "model.onnx"
    if not model.exists():
        export(name, model.parent)
    return model


def quantized_resnet(form: str, folder: Path) -> None:
    from onnxruntime import quantization

    torch.manual_seed(0)
    feeds = ({"pixel_values": torch.randn(1, 3, 224, 224).numpy()} for _ in range(2))
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    source = float_form("resnet50", folder)
    activations = quantization.QuantType["QInt8" if form == "QDQ" else "QUInt8"]  # ONNX Runtime runs each form so.
    quantization.quantize_static(
        source, folder / "model.onnx", reader, quantization.QuantFormat[form], activation_type=activations
    )


def optimized_quantized_bert(folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    optimized = optimize_model(str(float_form("bert", folder)), "bert").model
    quantize_dynamic(optimized, folder / "model.onnx", extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})


def boosted_trees(folder: Path) -> None:
    """Train LightGBM on scikit-learn's handwritten digits."""
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn.datasets import load_digits

    model = LGBMClassifier(random_state=0, verbose=-1).fit(*load_digits(return_X_y=True))
    converted = convert_lightgbm(model, initial_types=[("pixels", FloatTensorType([None, 64]))])
    (folder / "model.onnx").write_bytes(converted.SerializeToString())


def kokoro(file: str, folder: Path) -> None:
    if not (folder / "voice.bin").exists():
        shutil.copyfile(hf_hub_download(KOKORO, "voices/af_heart.bin"), folder / "voice.bin")
    published(KOKORO, file, folder)


def kokoro_with_given_source(folder: Path) -> None:
    """Write Kokoro without its chaotic step, so that its samples can be compared.

    The vocoder reads an input in place of the spectrum of some sine waves, whose angles become an output.
    """
    kokoro("onnx/model.onnx", folder)
    model = onnx.load(folder / "model.onnx")
    spectrum = "/decoder/decoder/generator/Concat_3_output_0"
    angles = "/decoder/decoder/generator/m_source/l_sin_gen/Resize_1_output_0"
    nodes = model.graph.node
    place = next(i for i, node in enumerate(nodes) if spectrum in node.output)
    nodes[place].output[0] = "computed"
    nodes.insert(place + 1, onnx.helper.make_node("Constant", [], ["origin"], value_ints=[0, 0, 0]))
    nodes.insert(place + 2, onnx.helper.make_node("Shape", ["computed"], ["sizes"]))
    nodes.insert(place + 3, onnx.helper.make_node("Slice", ["source", "origin", "sizes"], [spectrum]))
    model.graph.input.append(onnx.helper.make_tensor_value_info("source", onnx.TensorProto.FLOAT, [1, 22, "frames"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info(angles, onnx.TensorProto.FLOAT, None))
    onnx.save(model, folder / "model.onnx")


def mask_rcnn(folder: Path) -> None:
    """Write torchvision's Mask R-CNN for small images. Its weights are seeded, and it detects a few things in noise."""
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    torch.manual_seed(0)
    model = maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=5,
        min_size=192,
        max_size=256,
        rpn_post_nms_top_n_test=50,
        box_detections_per_img=10,
    )
    # Untrained, activations grow from layer to layer and scores saturate, unless they are normalised.
    # Residual branches start small, as they do for training; else each block magnifies rounding errors.
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.1 if name.endswith("bn3") else 1)
    model.roi_heads.box_predictor.cls_score.weight.mul_(10)  # So that scores lie well apart.
    model.backbone.train()(torch.randn(2, 3, 192, 192))
    inputs = {"image": (torch.rand(3, 120, 160), {1: "height", 2: "width"})}
    names = ["boxes", "labels", "scores", "masks"]
    write(folder, Wrapped(model, lambda x: itemgetter(*names)(model([x])[0])), inputs, names)


MODELS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "resnet50": partial(classifier, "microsoft/resnet-50"),
    "resnet50-dynamo": partial(classifier, "microsoft/resnet-50", dynamo=True),
    "bert": bert,
    "bert-dynamo": partial(bert, dynamo=True),
    "vit": partial(classifier, "google/vit-base-patch16-224"),
    "detr": detr,
    "gpt2": partial(language_model, "openai-community/gpt2"),
    "smollm2": partial(language_model, SMOLLM),
    "smollm2-4bit": smollm_4bit,
    "whisper-tiny": whisper,
    "piper": partial(published, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": partial(kokoro, "onnx/model.onnx"),
    "kokoro-int8": partial(kokoro, "onnx/model_quantized.onnx"),
    "kokoro-given-source": kokoro_with_given_source,
    "mask-rcnn": mask_rcnn,
    "smollm2-genai": smollm_genai,
    "smollm2-genai-float": lambda folder: smollm_genai(folder, "accuracy_level=1"),  # It leaves activations as floats.
    "resnet50-qoperator": partial(quantized_resnet, "QOperator"),
    "resnet50-qdq": partial(quantized_resnet, "QDQ"),
    "bert-optimized-int8": optimized_quantized_bert,
    "lightgbm": boosted_trees,
}


def export(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        MODELS[name](folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    export(args.model, args.folder)
