"""The test cases that each layer declares, against PyTorch and MMCV."""

import json

import torch
from mmcv.ops import RoIAlignRotated
from mmdet.models.roi_heads import SingleRoIExtractor
from torch.nn import functional

from harness import ToolTest, needs_cocodet

STRIDES, FINEST_SCALE = (2, 4, 8), 10


def tensor(printed):
    return torch.tensor(printed["values"], dtype=torch.float64).reshape(printed["shape"])


def convolution(stride=1, groups=1):
    def run(x, weight, bias=None):
        return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2, groups=groups)

    return run


def norm(x, training=True, **parameters):
    return functional.batch_norm(x, training=training, **parameters)


def fused(stride=1, groups=1, after=torch.relu):
    def run(x, residual=0, *, weight, norm_weight, **parameters):
        z = convolution(stride, groups)(x, weight)
        return after(norm(z, False, weight=norm_weight, **parameters) + residual)

    return run


def weighted_sum(*inputs, edge_weights):
    shares = edge_weights.relu() / (edge_weights.relu().sum() + 1e-4)
    return functional.silu(sum(share * x for share, x in zip(shares, inputs, strict=True)))


def attention(x, weight, bias):
    return x * functional.hardsigmoid(functional.conv2d(x.mean((2, 3), keepdim=True), weight, bias))


def upsample(mode, size, **options):
    return lambda x: functional.interpolate(x, size, mode=mode, **options)


def roi_align(rois, *levels, side=7, strides=STRIDES):
    """A row of `rois` is an image, a class and a box."""
    layer = {"type": "RoIAlign", "output_size": side, "sampling_ratio": 0}
    extractor = SingleRoIExtractor(layer, levels[0].shape[1], strides, FINEST_SCALE)
    return extractor(levels, rois[:, [0, 2, 3, 4, 5]])


def rotated_roi_align(rois, *levels):
    octaves = torch.log2((rois[:, 4] * rois[:, 5]).sqrt() / FINEST_SCALE + 1e-6)
    on_each_level = [
        RoIAlignRotated(7, 1 / stride, 2, clockwise=True)(level, rois[:, [0, 2, 3, 4, 5, 6]])
        for stride, level in zip(STRIDES, levels, strict=True)
    ]
    chosen = octaves.floor().clamp(0, len(levels) - 1).long()
    assert chosen.unique().tolist() == list(range(len(levels)))
    return torch.stack(on_each_level)[chosen, torch.arange(len(rois))]


def mask_logits(rois, x, upsample_weight, upsample_bias, **last):
    x = functional.conv_transpose2d(x[: len(rois)], upsample_weight, upsample_bias, 2).relu()
    logits = functional.conv2d(x, **last)
    return logits[torch.arange(len(rois)), rois[:, 1].long(), None]


# The images are 44x76.
STRIDE_4, STRIDE_8 = (11, 19), (6, 10)
LAYERS = {
    "add": torch.add,
    "ReLU": torch.relu,
    "concat": lambda *parts: torch.cat(parts, 1),
    "attention": attention,
    "attention, frozen": attention,
    "max pool": lambda x: functional.max_pool2d(x, 9, 1, 4),
    "max pool, stride 2": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "max pool of one pixel": lambda x: functional.max_pool2d(x, 1, 2),
    "nearest x2": upsample("nearest", STRIDE_8),
    "nearest to odd sides": upsample("nearest", STRIDE_4),
    "bilinear x2": upsample("bilinear", STRIDE_8),
    "bilinear x4": upsample("bilinear", STRIDE_8),
    "bilinear to odd sides": upsample("bilinear", STRIDE_4),
    "bilinear x4 with aligned corners": upsample("bilinear", STRIDE_8, align_corners=True),
    "bilinear halving with aligned corners": upsample("bilinear", STRIDE_8, align_corners=True),
    "convolution 3x3": convolution(),
    "convolution 3x3 of a large map": convolution(),
    "convolution 3x3 of the image": convolution(2),
    "convolution 3x3, stride 2": convolution(2),
    "convolution 7x7 of one channel, with odd sides": convolution(2),
    "convolution 1x1, stride 2": convolution(2),
    "convolution 1x1 with bias": convolution(),
    "convolution, depthwise": convolution(groups=24),
    "convolution, depthwise 3x3": convolution(groups=20),
    "convolution, frozen": convolution(),
    "convolution with ReLU": lambda x, **p: convolution()(x, **p).relu(),
    "convolution with a norm": fused(2, after=lambda z: z),
    "convolution with a norm and a residual": fused(),
    "convolution with a norm, frozen": fused(2),
    "convolution in groups": convolution(groups=16),
    "convolution in groups, with a norm": fused(2, 2),
    "convolution of RoIs": convolution(),
    "convolution as a linear layer": lambda x, **p: functional.linear(x.flatten(1), **p)[..., None, None],
    "flatten": lambda x: x.flatten(1)[..., None, None],
    "RoIAlign": roi_align,
    "RoIAlign of one level, pooled": lambda *inputs: functional.avg_pool2d(
        roi_align(*inputs, side=6, strides=[4]), 2
    ),
    "RoIAlign, rotated": rotated_roi_align,
    "RoIAlign of many wide RoIs": lambda *inputs: roi_align(*inputs, side=1, strides=[16]),
    "mask logits": mask_logits,
    "weighted sum of two": weighted_sum,
    "weighted sum of three": weighted_sum,
    "norm": lambda x, **p: functional.silu(norm(x, **p)),
    "norm, wide": lambda x, **p: functional.silu(norm(x, **p)),
    "norm with no activation": norm,
    "norm with a residual": lambda x, r, **p: functional.silu(norm(x, **p)) + r,
    "norm with a residual before ReLU": lambda x, r, **p: torch.relu(norm(x, **p) + r),
    "norm, frozen": lambda x, **p: functional.silu(norm(x, False, **p)),
    "norm in prediction": lambda x, **p: functional.silu(norm(x, False, **p)),
}


@needs_cocodet
class Layers(ToolTest):
    def test_each_case_gives_pytorchs_output(self):
        cases = [json.loads(line) for line in self.call(tool="tests/model/print_layers").stdout.splitlines()]
        self.assertCountEqual([case["name"] for case in cases], LAYERS)
        for case in cases:
            name, inputs, ours = case.pop("name"), case.pop("inputs"), tensor(case.pop("output"))
            del case["node"]
            with self.subTest(name):
                theirs = LAYERS[name](*map(tensor, inputs), **{key: tensor(case[key]) for key in case})
                if name.startswith("RoIAlign"):
                    self.assertFalse(ours[len(theirs) :].any())
                if name.startswith(("RoIAlign", "mask logits")):
                    ours = ours[: len(theirs)]  # the list is not full
                self.assertEqual(ours.shape, theirs.shape)
                self.assertLess((ours - theirs).abs().max(), 1e-5 * theirs.abs().max())
