"""A linear layer in 8-bit integers, for x86-64 CPUs."""

import torch

# AVX2 adds two products in 16 bits, which saturate if weights use all 8 bits.
_MAX_WEIGHT = 63
_OUTLIER_COUNT = 32


class Int8Linear(torch.nn.Module):  # type: ignore[misc]
    """Quantises each token separately, and multiplies the input channels of greatest range in float32.

    Those few channels would otherwise set the quantisation step, as in LLM.int8() (Dettmers et al., 2022).
    """

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        weights = layer.weight.detach()
        self._scales = weights.abs().amax(1).clamp(min=1e-12) / _MAX_WEIGHT
        quantized = (weights / self._scales[:, None]).round()
        self._packed = torch.ops.onednn.qlinear_prepack(quantized.to(torch.int8), None)
        self._zero_points = torch.zeros(len(weights), dtype=torch.int64)
        self._channel_weights = weights.T.to(torch.float16, memory_format=torch.contiguous_format)
        self._sums_and_bias = torch.stack([quantized.sum(1) * self._scales, layer.bias.detach()])

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        (tokens,) = inputs
        outliers = (tokens.amax(0) - tokens.amin(0)).topk(_OUTLIER_COUNT).indices
        inliers = tokens.index_fill(1, outliers, 0)
        offsets = inliers.amin(1, keepdim=True)
        steps = (inliers.amax(1, keepdim=True) - offsets).clamp_(min=1e-12) / 255
        quantized = inliers.div_(steps).add_(0.5 - offsets / steps).to(torch.int16).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            *(quantized, 1.0, 0),  # the input, its scale and its zero point
            *(self._packed, self._scales, self._zero_points, None),  # the weights; no bias
            *(1.0, 0, torch.float32, "none", [], ""),  # the output; no fused operation
        )
        # One small product adds the outliers, the offsets and the bias.
        left = torch.cat([tokens[:, outliers], offsets, torch.ones_like(offsets)], 1)
        right = torch.cat([self._channel_weights[outliers].float(), self._sums_and_bias])
        return products.mul_(steps).addmm_(left, right)[None]


def quantize_linear_layers(module: torch.nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, torch.nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            quantize_linear_layers(child)
