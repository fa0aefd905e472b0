"""Train the set-up network: `python -m tests.training.setup_network CLIPS [--out WEIGHTS.npz]`.

CLIPS is a directory of single-shot videos, which texture the generated programs. The loss is contrastive
(InfoNCE). Its projection head is then replaced by a whitening projection, which generalises better.
"""

import argparse
import math
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from streamseg.analysis.tagging.setup_network import (
    CONVOLUTIONS,
    EXPOSURE_OFFSET,
    LOG_OFFSET,
    POOLED_SHAPE,
    WEIGHTS,
)
from tests.training.descriptor import fit_projection
from tests.training.manifest import write_manifest
from tests.training.setup_rendering import (
    FRAMES_PER_CLIP,
    HEIGHT,
    SETUP_COUNT,
    SHOT_COUNT,
    TILE_HEIGHT,
    TILE_WIDTH,
    WIDTH,
    Renderer,
)

SCENES_PER_BATCH, TEMPERATURE, MOTION = 16, 0.15, 1.3
MAX_CLIP_FRAMES = 300


class SetupNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        layers, input_width = [], 3
        for size, stride, width in CONVOLUTIONS:
            layers += [
                nn.Conv2d(input_width, width, size, stride, 1, bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(),
            ]
            input_width = width
        self.body = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(POOLED_SHAPE), nn.Flatten())
        self.head = nn.Sequential(
            nn.Linear(input_width * math.prod(POOLED_SHAPE), 256, bias=False),
            nn.BatchNorm1d(256),
            nn.ReLU(),
            nn.Linear(256, 128),
        )

    def compute_features(self, images):
        exposure = images.mean((1, 2, 3), keepdim=True) + EXPOSURE_OFFSET
        return self.body(
            torch.log(images / exposure + LOG_OFFSET).contiguous(memory_format=torch.channels_last)
        )


def read_tiles(path):
    with av.open(str(path)) as container:
        frames = [
            frame.to_ndarray(width=TILE_WIDTH, height=TILE_HEIGHT, format="rgb24", interpolation="AREA")
            for frame in islice(container.decode(video=0), MAX_CLIP_FRAMES)
        ]
    tiles = np.array(frames)[np.linspace(0, len(frames) - 1, FRAMES_PER_CLIP).astype(int)]
    return torch.from_numpy(tiles).permute(0, 3, 1, 2) / 255


def compute_loss(vectors, plain_clips):
    """The other shot of each set-up is the positive. Two plain scenes of one clip are not compared."""
    vectors, index = functional.normalize(vectors, dim=1), torch.arange(len(vectors))
    scene = index // (SETUP_COUNT * SHOT_COUNT)
    clip = plain_clips[scene]
    is_excluded = (clip[:, None] == clip) & (clip >= 0) & (scene[:, None] != scene) | (
        index[:, None] == index
    )
    return functional.cross_entropy(
        (vectors @ vectors.T / TEMPERATURE).masked_fill(is_excluded, -math.inf), index ^ 1
    )


def fit_network(renderer, step_count):
    network = SetupNetwork().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=step_count, pct_start=0.1)
    for step in range(step_count):
        images, plain_clips = renderer.render_batch()
        loss = compute_loss(network.head(network.compute_features(images)), plain_clips)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return network.eval()


@torch.no_grad()
def export_weights(network, renderer, batch_count):
    """Return the arrays that `embed_image` reads, with batch normalisation folded into the convolutions."""
    features = torch.cat([network.compute_features(renderer.render_batch()[0]) for _ in range(batch_count)])
    center, projection = fit_projection(features.sqrt().unflatten(0, (-1, SHOT_COUNT)).numpy(), shrinkage=1)
    shape = network.body[:-2](torch.zeros(1, 3, HEIGHT, WIDTH)).shape[2:]
    pooling = network.body[-2:](torch.eye(math.prod(shape)).view(-1, 1, *shape)).T
    arrays = {"center": center, "projection": projection, "pooling": pooling.numpy()}
    for layer in range(len(CONVOLUTIONS)):
        fused = nn.utils.fuse_conv_bn_eval(network.body[3 * layer], network.body[3 * layer + 1])
        arrays[f"kernel{layer}"] = fused.weight.permute(2, 3, 1, 0).flatten(0, 2).numpy()
        arrays[f"bias{layer}"] = fused.bias.numpy()
    return {name: np.ascontiguousarray(array, np.float16) for name, array in arrays.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    renderer = Renderer(
        torch.stack([*map(read_tiles, sorted(options.clips.iterdir()))]), SCENES_PER_BATCH, MOTION
    )
    np.savez(options.out, **export_weights(fit_network(renderer, options.steps), renderer, batch_count=32))
    settings = {"steps": options.steps, "seed": options.seed}
    write_manifest(options.out, "setup_network", settings, options.clips.iterdir())


if __name__ == "__main__":
    main()
