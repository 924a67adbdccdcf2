"""Write a folder for `weft verify`: the pretrained MiniLM, two padded sentences, and ONNX Runtime's result to 1e-4."""

import json
import os
import sys
import urllib.request
from pathlib import Path

import numpy as np
import onnxruntime

import onnx

HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
MODEL = "Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9/onnx/model.onnx"


def main(folder: Path) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    urllib.request.urlretrieve(f"{HUB}/{MODEL}", folder / "model.onnx")
    (folder / "data.json").write_text(json.dumps({"rtol": 0, "atol": 1e-4}))

    ids = np.random.default_rng(0).integers(1000, 30000, (2, 24))
    mask = (np.arange(24) < np.array([[24], [15]])).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    for i, (name, array) in enumerate(inputs.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), data / f"input_{i}.pb")
    (states,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)
    onnx.save_tensor(onnx.numpy_helper.from_array(states, "last_hidden_state"), data / "output_0.pb")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
