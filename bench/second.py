"""Time weft beside PyTorch on a GPU, on awkward sizes and further architectures.

    python second.py --weft ./weft --device cuda

The options and the columns are those of compare.py. Products are named rows x columns x depth.
"""

import compare
import torch
import workloads
from broad import UNet
from workloads import Formula, Workload


def product(rows: int, columns: int, depth: int) -> Workload:
    return Workload(
        lambda: (Formula(torch.matmul), (torch.randn(rows, depth), torch.randn(depth, columns))), torch.float16
    )


SUITE = {
    "1000x3000x777": product(1000, 3000, 777),
    "128x768x3072": product(128, 768, 3072),
    "8192x64x8192": product(8192, 64, 8192),
    "16x4096x4096": product(16, 4096, 4096),
    "vit-b16": Workload(lambda: workloads.vision("vit_b_16", 16), torch.float16),
    "mobilenetv2-b16": Workload(lambda: workloads.vision("mobilenet_v2", 16), torch.float16),
    "unet-b16": Workload(lambda: (UNet((64, 128, 256, 512)), (torch.randn(16, 3, 256, 256),)), torch.float16),
}

if __name__ == "__main__":
    torch.backends.mha.set_fastpath_enabled(False)  # It cannot be exported. PyTorch still fuses the attention itself.
    workloads.GPU = SUITE
    raise SystemExit(compare.main())
