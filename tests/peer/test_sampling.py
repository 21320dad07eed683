"""The epoch's list and order against MMDetection's filters, ClassBalancedDataset and batch sampler."""

from mmdet.datasets import AspectRatioBatchSampler, CocoDataset
from mmengine.dataset import ClassBalancedDataset, DefaultSampler
from safetensors.numpy import load_file

from harness import needs_shared, read_json
from peer.common import COCO_VAL, PeerTest, quietly

CLASSES = ["chair", "person", "car", "bottle", "dog"]
SMALL = [{"type": "LoadAnnotations"}, {"type": "Resize", "scale": [64, 64]}]


@needs_shared
class Sampling(PeerTest):
    def batches(self, count, batch_size, **keys):
        config = self.write_json("config.json", {"pipeline": SMALL, "classes": CLASSES, **keys})
        for skip in range(count):
            flags = ("--config", config, "--no-shuffle", "--batch-size", batch_size, "--skip", skip)
            self.assertEqual(self.report("dump", COCO_VAL, "-o", "batch", *flags)["epoch"], 0)
            yield load_file(self.dir / "batch")

    def test_batches_hold_the_same_images_and_labels(self):
        ids = [image["id"] for image in read_json(COCO_VAL)["images"]]
        for filters, threshold, batch_size in [
            ({"filter_empty_gt": True}, 0.4, 5),
            ({"filter_empty_gt": False, "min_size": 400}, 0.3, 8),
        ]:
            with quietly():
                inner = CocoDataset(
                    ann_file=str(COCO_VAL),
                    data_prefix={"img": ""},
                    metainfo={"classes": CLASSES},
                    filter_cfg=filters,
                )
            data = ClassBalancedDataset(inner, threshold)
            self.assertTrue(len(inner) < len(ids) and len(inner) < len(data))
            theirs = list(AspectRatioBatchSampler(DefaultSampler(data, shuffle=False), batch_size))
            keys = {"filter_cfg": filters, "oversample_thr": threshold, "group_by_aspect_ratio": True}
            for ours, indices in zip(self.batches(len(theirs), batch_size, **keys), theirs, strict=True):
                records = [data.get_data_info(index) for index in indices]
                self.assertEqual(
                    [ids[i] for i in ours["image_index"]], [record["img_id"] for record in records]
                )
                # MMDetection numbers the listed classes in the file's order.
                names = [
                    category["name"]
                    for category in read_json(COCO_VAL)["categories"]
                    if category["name"] in CLASSES
                ]
                self.assertEqual(
                    [CLASSES[label] for label in ours["labels"]],
                    [
                        names[i["bbox_label"]]
                        for record in records
                        for i in record["instances"]
                        if not i["ignore_flag"]
                    ],
                )
