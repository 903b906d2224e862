"""A ViT-S/14 with a heatmap head, and the conversion of DINOv2's weights for it."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .keypoints import CROP_SIZE_PX, KEYPOINTS

BACKBONE_NAME = "facebook/dinov2-small"
WIDTH, HEAD_COUNT, BLOCK_COUNT, PATCH_SIZE_PX = 384, 6, 12, 14
GRID_SIZE = CROP_SIZE_PX // PATCH_SIZE_PX
DECODER_WIDTH = 768
CELLS_PER_PATCH = 4  # heatmap cells along one side of a patch
HEATMAP_SIZE = GRID_SIZE * CELLS_PER_PATCH
_KEYPOINT_COUNT = len(KEYPOINTS)
_LOG_ERROR_OFFSET = -3.5  # the logarithm of a typical error, in crop sides


class Outputs(NamedTuple):
    """Units and axes are those of `scenes.Labels`."""

    heatmaps: Tensor  # [count, keypoints, 64, 64], logits
    depths: Tensor  # [count, keypoints]
    log_errors: Tensor  # [count, keypoints, 2]: logarithms of the expected errors of the position and the depth
    rotations: Tensor  # [count, keypoints, 6]
    up: Tensor  # [count, 3]
    log_crop_side: Tensor  # [count, 1], of meters
    presence_logit: Tensor  # [count, 1]


class TransformerBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH, eps=1e-6), nn.LayerNorm(WIDTH, eps=1e-6)
        self.attention_input, self.attention_output = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp_input, self.mlp_output = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.attention_gain, self.mlp_gain = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.ones(WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        projections = self.attention_input(self.attention_norm(tokens))
        heads = projections.reshape(-1, GRID_SIZE**2 + 1, 3 * HEAD_COUNT, WIDTH // HEAD_COUNT).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(*heads.split(HEAD_COUNT, dim=1))
        attended = attended.transpose(1, 2).reshape(-1, GRID_SIZE**2 + 1, WIDTH)
        tokens = tokens + self.attention_gain * self.attention_output(attended)
        return tokens + self.mlp_gain * self.mlp_output(functional.gelu(self.mlp_input(self.mlp_norm(tokens))))


class Decoder(nn.Module):
    """Each patch predicts its cells of the heatmaps. A keypoint's other values are pooled under its heatmap."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        self.hidden = nn.Linear(WIDTH, DECODER_WIDTH)
        self.cells = nn.Linear(DECODER_WIDTH, _KEYPOINT_COUNT * CELLS_PER_PATCH**2)
        self.keypoint_weights = nn.Parameter(torch.zeros(_KEYPOINT_COUNT, DECODER_WIDTH, 9))
        self.crop_values = nn.Linear(WIDTH, 5)

    def forward(self, tokens: Tensor) -> Outputs:
        tokens = self.norm(tokens)
        features = functional.gelu(self.hidden(tokens[:, 1:]))
        cells = self.cells(features).transpose(1, 2).reshape(-1, self.cells.out_features, GRID_SIZE, GRID_SIZE)
        heatmaps = functional.pixel_shuffle(cells, CELLS_PER_PATCH).float()
        probabilities = heatmaps.flatten(2).softmax(2).reshape(-1, _KEYPOINT_COUNT, HEATMAP_SIZE, HEATMAP_SIZE)
        patch_weights = functional.avg_pool2d(probabilities, CELLS_PER_PATCH).flatten(2) * CELLS_PER_PATCH**2
        pooled = (patch_weights @ features).transpose(0, 1)
        values = (pooled @ self.keypoint_weights).transpose(0, 1).float()
        crop_values = self.crop_values(tokens[:, :1]).flatten(1).float()
        # The factors bring every raw output to a similar range.
        return Outputs(
            heatmaps=heatmaps,
            depths=0.2 * values[..., :1].flatten(1),
            log_errors=values[..., 1:3] + _LOG_ERROR_OFFSET,
            rotations=0.5 * values[..., 3:],
            up=0.25 * crop_values[:, :3],
            log_crop_side=0.1 * crop_values[:, 3:4],
            presence_logit=2 * crop_values[:, 4:],
        )


class ImageNetwork(nn.Module):
    """Call it with RGB crops [count, 3, 224, 224] from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("pixel_mean", torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1))
        self.register_buffer("pixel_scale", 1 / torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1))
        self.patch_embedding = nn.Linear(3 * PATCH_SIZE_PX**2, WIDTH)
        self.position_embedding = nn.Parameter(torch.zeros(1, GRID_SIZE**2, WIDTH))
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.blocks = nn.Sequential(*(TransformerBlock() for _ in range(BLOCK_COUNT)))
        self.decoder = Decoder()

    def forward(self, images: Tensor) -> Outputs:
        pixels = (images - self.pixel_mean) * self.pixel_scale
        patches = pixels.reshape(-1, 3, GRID_SIZE, PATCH_SIZE_PX, GRID_SIZE, PATCH_SIZE_PX).permute(0, 2, 4, 1, 3, 5)
        tokens = self.patch_embedding(patches.reshape(-1, GRID_SIZE**2, 3 * PATCH_SIZE_PX**2)) + self.position_embedding
        return self.decoder(self.blocks(torch.cat([self.class_token.expand(len(images), 1, WIDTH), tokens], dim=1)))


def load_backbone(network: ImageNetwork, weights: Mapping[str, Tensor]) -> None:
    """Initialize all but the decoder's layers from the tensors of `BACKBONE_NAME`."""
    weights = {name.removeprefix("embeddings."): tensor.float() for name, tensor in weights.items()}
    class_position, patch_positions = weights["position_embeddings"].tensor_split([1], dim=1)
    position_grid = patch_positions.mT.unflatten(2, (round(patch_positions.shape[1] ** 0.5), -1))
    state = {
        "class_token": weights["cls_token"] + class_position,
        "position_embedding": functional.interpolate(position_grid, GRID_SIZE, mode="bicubic").flatten(2).mT,
        "patch_embedding.weight": weights["patch_embeddings.projection.weight"].flatten(1),
        "patch_embedding.bias": weights["patch_embeddings.projection.bias"],
        "decoder.norm.weight": weights["layernorm.weight"],
        "decoder.norm.bias": weights["layernorm.bias"],
    }
    layer_sources = {
        "attention_norm": ["norm1"],
        "attention_input": [f"attention.attention.{name}" for name in ("query", "key", "value")],
        "attention_output": ["attention.output.dense"],
        "mlp_norm": ["norm2"],
        "mlp_input": ["mlp.fc1"],
        "mlp_output": ["mlp.fc2"],
    }
    for index in range(BLOCK_COUNT):
        source, target = f"encoder.layer.{index}", f"blocks.{index}"
        state[f"{target}.attention_gain"] = weights[f"{source}.layer_scale1.lambda1"]
        state[f"{target}.mlp_gain"] = weights[f"{source}.layer_scale2.lambda1"]
        for layer, names in layer_sources.items():
            for kind in ("weight", "bias"):
                state[f"{target}.{layer}.{kind}"] = torch.cat([weights[f"{source}.{name}.{kind}"] for name in names])
    network.load_state_dict(network.state_dict() | state)
