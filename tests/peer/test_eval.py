"""`cocoprep eval` against COCOeval."""

import numpy as np

from harness import SHARED, needs_shared, read_json
from peer.common import PeerTest, load_coco, quietly
from peers import coco_figures, jittered_results


class Eval(PeerTest):
    def compare(self, truth, results, cap):
        done = self.report("eval", truth, results, "--max-dets", cap)
        with quietly():
            expected = coco_figures(load_coco(truth), read_json(results), cap)
        for kind in ("bbox", "segm"):
            self.assert_close(done[kind], expected[kind], 1e-9)
            self.assertGreater(done[kind][0], 0.01)

    @needs_shared
    def test_real_results(self):
        folders = sorted((SHARED / "data" / "eval").iterdir())
        self.assertTrue(folders)
        for folder in folders:
            self.compare(folder / "gt.json", folder / "results.json", 100)

    def test_any_cap_with_crowds_ties_and_shuffled_images(self):
        data = read_json(self.synth(6, 150, "400x300"))
        random = np.random.default_rng(0)
        random.shuffle(data["images"])
        for each in data["annotations"]:
            each.update(
                iscrowd=int(random.random() < 0.05),
                category_id=1 + each["category_id"] // 5,
                area=each["area"] * random.choice([1.0, 1.0, 30.0]),
            )
        truth = self.write_json("truth.json", data)
        results = [{**each, "score": round(each["score"], 1)} for each in jittered_results(load_coco(truth))]
        for cap in (20, 100, 500):
            self.compare(truth, self.write_json("results.json", results), cap)
