"""The bounded head and assigner, against the stock ones."""

import copy
import pickle

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData
from pycocotools import mask as rle

from cocoprep.mmdet import BoundedAssigner
from harness import ToolTest
from peers import mmdet_dataset, mmdet_network

PACK = {"type": "PackDetInputs"}


def loading(**options):
    return [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": True, **options}]


class Head(ToolTest):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        self.set = self.synth(3, 40, "160x128")
        self.stock = mmdet_network("nano", 5, score_thr=0, max_per_img=20)
        self.bounded = mmdet_network(
            "nano",
            5,
            head={"type": "BoundedRTMDetInsHead", "chunk_pixels": 20000},
            score_thr=0,
            max_per_img=20,
        )
        # Fresh masks hardly depend on their kernels, and fresh boxes ask for one positive each.
        for name, parameter in self.stock.bbox_head.named_parameters():
            parameter.data += (
                0.1
                * torch.randn_like(parameter)
                * name.startswith(("rtm_kernel", "rtm_cls", "mask_head.proj"))
            )
        self.bounded.load_state_dict(self.stock.state_dict())
        self.bounded.bbox_head.assigner.chunk_elements = 2000

    def batch(self, pipeline):
        data = mmdet_dataset(self.set, pipeline)
        return pseudo_collate([data[0], data[1]])

    def step(self, model, batch):
        model.zero_grad()
        total, losses = model.parse_losses(
            model(**model.data_preprocessor(copy.deepcopy(batch), True), mode="loss")
        )
        total.backward()
        return {name: loss.item() for name, loss in losses.items()}

    def test_losses_and_gradients_are_the_stock_ones(self):
        self.assertIsInstance(self.bounded.bbox_head.assigner, BoundedAssigner)
        for bitmaps in (True, False):
            batch = self.batch([*loading(poly2mask=bitmaps), PACK])
            ours, theirs = self.step(self.bounded, batch), self.step(self.stock, batch)
            for name, loss in theirs.items():
                self.assertAlmostEqual(ours[name], loss, delta=1e-5 * loss)
            largest = max(parameter.grad.norm() for parameter in self.stock.parameters())
            for (name, own), stock in zip(
                self.bounded.named_parameters(), self.stock.parameters(), strict=True
            ):
                self.assertLess(
                    (own.grad - stock.grad).norm(), 1e-3 * stock.grad.norm() + 1e-7 * largest, name
                )

    def test_the_assigner_serves_the_stock_head_too(self):
        batch = self.batch([*loading(), PACK])
        theirs = self.step(self.stock, batch)
        self.stock.bbox_head.assigner = self.bounded.bbox_head.assigner
        for name, loss in self.step(self.stock, batch).items():
            self.assertAlmostEqual(loss, theirs[name], delta=1e-6 * loss)

    def test_ignored_regions_and_empty_images_get_no_loss(self):
        batch = self.batch([*loading(), PACK])
        for sample in batch["data_samples"]:
            sample.gt_instances = sample.gt_instances[:0]
        empty = self.step(self.bounded, batch)
        self.assertEqual((empty["loss_mask"], empty["loss_cls"] > 0), (0, True))
        self.assertTrue(all(parameter.grad is not None for parameter in self.bounded.parameters()))
        batch["data_samples"][0].set_metainfo({"ignore_map": np.ones((128, 160), np.uint8)})
        batch["data_samples"][1].ignored_instances = InstanceData(bboxes=torch.tensor([[0.0, 0, 160, 128]]))
        self.assertEqual(self.step(self.bounded, batch)["loss_cls"], 0)

    def test_losses_stay_float32_under_autocast(self):
        batch = self.bounded.data_preprocessor(self.batch([*loading(), PACK]), True)
        with torch.autocast("cpu", torch.bfloat16):
            losses = self.bounded(**batch, mode="loss")
        self.assertEqual(
            {loss.dtype for loss in (losses["loss_mask"], *losses["loss_cls"], *losses["loss_bbox"])},
            {torch.float32},
        )

    @torch.no_grad()
    def test_predictions_are_the_stock_ones_as_rle(self):
        batch = self.batch([loading()[0], {"type": "Resize", "scale": (320, 256)}, PACK])
        for model in (self.stock, self.bounded):  # fresh statistics would make every score alike
            for _ in range(25):
                model.train()(**model.data_preprocessor(batch, False), mode="tensor")
        theirs, ours = (
            model.eval().test_step(copy.deepcopy(batch))[0].pred_instances
            for model in (self.stock, self.bounded)
        )
        self.assertTrue(torch.equal(ours.bboxes, theirs.bboxes) and torch.equal(ours.scores, theirs.scores))
        self.assertGreater(theirs.masks.sum(), 1000)
        self.assertLess(
            (rle.decode(ours.masks).transpose(2, 0, 1) != theirs.masks.numpy()).sum(),
            1e-4 * theirs.masks.sum(),
        )
        self.bounded.bbox_head.encode_masks = False
        masks = self.bounded.test_step(batch)[0].pred_instances.masks
        np.testing.assert_array_equal(masks, rle.decode(ours.masks).transpose(2, 0, 1))
        self.assert_decoded_on_demand(ours, masks)

    def assert_decoded_on_demand(self, found, masks):
        chosen = found.scores > found.scores[5]
        for ours, expected in [
            (found.cpu().numpy().masks, masks),
            (found.masks.cpu().numpy(), masks),
            (found.masks.sum((1, 2)), masks.sum((1, 2))),
            (found.masks[3], masks[3]),
            (found.masks[:, 8:40], masks[:, 8:40]),
            (found[chosen].masks, masks[chosen]),
            (found[2:4].masks, masks[2:4]),
            (found[found.scores > 1].masks, masks[:0]),
            (InstanceData.cat([found, found]).masks, torch.cat([masks, masks])),
            (pickle.loads(pickle.dumps(found)).masks, masks),  # as between ranks
        ]:
            np.testing.assert_array_equal(np.asarray(ours), expected.numpy(), strict=True)
        self.assertEqual(set(found[chosen].masks[0]), {"size", "counts"})
