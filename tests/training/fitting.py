"""The boundary network in torch, and its training loop."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from streamseg.analysis.shots.network import (
    CUT_LAG_COUNT,
    DILATIONS,
    GRADUAL_LAG_COUNT,
    GRADUAL_TYPES,
    KERNEL_SIZE,
    OUTPUT_COUNT,
    Weights,
)
from tests.training.editing import CUT, DISSOLVE

CHANNEL_COUNT = 64
SEQUENCE_LENGTH, BATCH_SIZE = 176, 24


def apply_lag(values, lag):
    """Delay a (batch, time, ...) tensor by `lag` steps, padding with its first step."""
    return torch.cat(
        [values[:, :1].expand(-1, lag, *values.shape[2:]), values[:, : values.shape[1] - lag]], 1
    )


class Model(nn.Module):
    def __init__(self, mean, std):
        super().__init__()
        self.mean, self.std = mean, std
        self.input_layer, self.output_layer = (
            nn.Linear(len(mean), CHANNEL_COUNT),
            nn.Linear(CHANNEL_COUNT, OUTPUT_COUNT),
        )
        self.blocks = nn.ModuleList(nn.Linear(KERNEL_SIZE * CHANNEL_COUNT, CHANNEL_COUNT) for _ in DILATIONS)

    def forward(self, features):
        state = self.input_layer((features - self.mean) / self.std).relu()
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            taps = [apply_lag(state, (KERNEL_SIZE - 1 - tap) * dilation) for tap in range(KERNEL_SIZE)]
            state = state + block(torch.cat(taps, -1)).relu()
        return self.output_layer(state)

    def export_weights(self):
        def append_bias(weight, bias):
            return torch.cat([weight, bias[:, None]], 1).detach().numpy()

        scaled = self.input_layer.weight / self.std
        return Weights(
            append_bias(scaled, self.input_layer.bias - scaled @ self.mean),
            np.stack([append_bias(block.weight, block.bias) for block in self.blocks]).astype(np.float16),
            append_bias(self.output_layer.weight, self.output_layer.bias).astype(np.float16),
        )


def compute_loss(outputs, labels):
    """Plain cross-entropy, with no class weights, so that the outputs are probabilities."""
    labels_by_lag = torch.stack([apply_lag(labels, lag) for lag in range(GRADUAL_LAG_COUNT)], -1)
    cuts, gradual, types = outputs.float().split(
        [CUT_LAG_COUNT, GRADUAL_LAG_COUNT, GRADUAL_LAG_COUNT * len(GRADUAL_TYPES)], -1
    )
    is_gradual = labels_by_lag >= DISSOLVE
    cross_entropy = functional.binary_cross_entropy_with_logits
    type_targets = functional.one_hot(labels_by_lag[is_gradual] - DISSOLVE, len(GRADUAL_TYPES)).float()
    return (
        6 * cross_entropy(cuts, (labels_by_lag[..., :CUT_LAG_COUNT] == CUT).float())
        + cross_entropy(gradual, is_gradual.float())
        + 0.1 * cross_entropy(types.unflatten(-1, (GRADUAL_LAG_COUNT, -1))[is_gradual], type_targets)
    )


def train_model(examples, step_count, seed):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    examples = [(features, labels) for features, labels in examples if len(labels) >= SEQUENCE_LENGTH]
    feature_sample = torch.from_numpy(np.concatenate([features for features, _ in examples[:400]])).float()
    model = Model(feature_sample.mean(0), feature_sample.std(0) + 1e-3)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=step_count, pct_start=0.1)
    losses = []
    for step in range(step_count):
        batch = [examples[i] for i in rng.integers(len(examples), size=BATCH_SIZE)]
        starts = [
            np.clip(rng.integers(-40, len(labels) - SEQUENCE_LENGTH + 40), 0, len(labels) - SEQUENCE_LENGTH)
            for _, labels in batch
        ]
        features, labels = (
            torch.from_numpy(
                np.stack(
                    [
                        example[field][start : start + SEQUENCE_LENGTH]
                        for example, start in zip(batch, starts, strict=True)
                    ]
                )
            )
            for field in range(2)
        )
        # Augmentation: a random offset per feature and sequence simulates footage unlike the training clips.
        features = features.float() + 0.15 * model.std * torch.randn(BATCH_SIZE, 1, len(model.std))
        with torch.autocast("cpu", torch.bfloat16):
            outputs = model(features)
        loss = compute_loss(outputs, labels.long())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 499:
            print(f"step {step + 1}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    return model
