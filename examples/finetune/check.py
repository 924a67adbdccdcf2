"""Fine-tune a model in weft and in PyTorch from the same start, and compare the losses and the saved model.

    go build -o finetune ./examples/finetune
    python examples/finetune/check.py ./finetune distilbert/distilbert-base-uncased
    python examples/finetune/check.py ./finetune HuggingFaceTB/SmolLM2-135M-Instruct --lora 8 --rate 1e-3

Both work in float32 with dropout off. It fails if any loss differs by more than 1e-3, or the loss that
transformers finds for the model which weft has saved.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

TOLERANCE = 1e-3
DATA = Path(__file__).parent / "testdata"


def run_weft(args: argparse.Namespace, data: Path, steps: int, out: Path) -> list[float]:
    model = args.model if Path(args.model).is_dir() else "hf://" + args.model
    line = [args.finetune, "-model", model, "-data", data, "-out", out, "-in-order", "-steps", steps]
    line += ["-batch", args.batch, "-lora", args.lora, "-rate", args.rate, "-no-dropout"]
    printed = subprocess.run(list(map(str, line)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return [float(row.split()[-1]) for row in printed.splitlines()]


def add_lora(model: nn.Module, start: dict[str, Tensor]) -> list[nn.Parameter]:
    """Freeze the model, and give each layer that has LoRA parameters in start a copy of them."""
    model.requires_grad_(False)
    added = []
    for name, layer in model.named_modules():
        if name + ".lora_A.weight" in start:
            down, up = (nn.Parameter(start[f"{name}.lora_{side}.weight"].clone()) for side in "AB")
            layer.register_forward_hook(lambda _, x, y, down=down, up=up: y + x[0] @ down.T @ up.T)
            added += [down, up]
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name in start)
    return added


def batch_of(
    tokenizer: transformers.PreTrainedTokenizerBase, records: list[dict], labels: list[str]
) -> dict[str, Tensor]:
    if labels:
        batch = tokenizer([record["text"] for record in records], padding=True, return_tensors="pt")
        targets = torch.tensor([labels.index(record["label"]) for record in records])
        return {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask, "labels": targets}
    rows, taught = [], []
    for record in records:
        *question, answer = record["messages"]
        prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, return_dict=False)
        reply = [*tokenizer.encode(answer["content"], add_special_tokens=False), tokenizer.eos_token_id]
        rows.append(torch.tensor(prompt + reply))
        taught.append(torch.tensor([-100] * len(prompt) + reply))
    pad = nn.utils.rnn.pad_sequence
    return {"input_ids": pad(rows, batch_first=True), "labels": pad(taught, batch_first=True, padding_value=-100)}


def train(args: argparse.Namespace, model: nn.Module, adapters: list[nn.Parameter], batches: list[dict]) -> list[float]:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    decaying = {"params": [parameter for parameter in trained if parameter.dim() > 1]}
    others = {"params": [parameter for parameter in trained if parameter.dim() == 1] + adapters, "weight_decay": 0}
    optimiser = torch.optim.AdamW([decaying, others], weight_decay=0.01)
    warm_up = args.steps // 10 + 1
    losses = []
    for step, batch in enumerate(batches):
        for group in optimiser.param_groups:
            group["lr"] = args.rate * min((step + 1) / warm_up, (args.steps - step) / (args.steps + 1 - warm_up))
        loss = model(**batch).loss
        loss.backward()
        nn.utils.clip_grad_norm_(trained + adapters, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return losses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("finetune", help="the binary of examples/finetune")
    parser.add_argument("model", help="a folder, or OWNER/REPO on the hub")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--lora", type=int, default=0)
    parser.add_argument("--rate", type=float, default=5e-5)
    args = parser.parse_args()
    generates = "CausalLM" in str(transformers.AutoConfig.from_pretrained(args.model).architectures)
    data = DATA / ("chats.jsonl" if generates else "requests.jsonl")
    kind = transformers.AutoModelForCausalLM if generates else transformers.AutoModelForSequenceClassification
    records = [json.loads(line) for line in data.read_text().splitlines()]
    labels = sorted({record["label"] for record in records if "label" in record})

    with tempfile.TemporaryDirectory() as folder:
        first, last = Path(folder) / "first", Path(folder) / "last"
        run_weft(args, data, 0, first)  # for the weights that it draws
        got = run_weft(args, data, args.steps, last)
        tokenizer = transformers.AutoTokenizer.from_pretrained(last)
        order = [records[number % len(records)] for number in range(args.steps * args.batch)]
        batches = [batch_of(tokenizer, order[i : i + args.batch], labels) for i in range(0, len(order), args.batch)]
        model = kind.from_pretrained(args.model if generates else first, dtype=torch.float32).eval()
        adapters = add_lora(model, load_file(first / "checkpoint" / "training.safetensors")) if args.lora else []
        want = train(args, model, adapters, batches)
        saved, report = kind.from_pretrained(last, output_loading_info=True)
        assert not report["missing_keys"] and not report["unexpected_keys"], report
        with torch.no_grad():
            got.append(saved.eval()(**batches[0]).loss.item())
            want.append(model(**batches[0]).loss.item())

    for step, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        print(f"{'saved' if step == args.steps else step + 1:>5}  weft {ours:.6f}  PyTorch {theirs:.6f}")
    difference = max(abs(ours - theirs) for ours, theirs in zip(got, want, strict=True))
    print(f"the largest difference is {difference:.1e}")
    return int(not difference <= TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
