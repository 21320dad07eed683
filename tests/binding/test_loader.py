import ctypes
import gc
import json
import os
import pickle
import signal
import subprocess
import threading
import time
import warnings

import numpy as np

import cocoprep
from cocoprep import _cocodet, _native
from cocoprep.convert.files import read_safetensors
from harness import ROOT, ToolTest, needs_cocodet, read_json

PIPELINE = [{"type": "RandomCrop", "crop_size": (64, 64)}, {"type": "RandomFlip", "prob": 0.5}]
SLOW = [{"type": "Resize", "scale": (3000, 3000)}, {"type": "MedianBlur", "blur_limit": (15, 15), "p": 1}]


def marks(batches):
    return [(batch.epoch, batch.images.tobytes(), batch.boxes.tobytes()) for batch in batches]


class Loading(ToolTest):
    def setUp(self):
        super().setUp()
        self.set = self.synth(10, 8, "96x80")

    def loader(self, pipeline=PIPELINE, **options):
        return cocoprep.Loader(self.set, pipeline=pipeline, **options)

    def test_a_cache_folder_changes_no_batch_and_warns_at_its_limit(self):
        expected, folder = marks(self.loader()), self.dir / "cache"
        with self.assertWarnsRegex(cocoprep.DataWarning, "reached its limit"):
            self.assertEqual(marks(self.loader(cache_dir=folder, cache_dir_limit="100K")), expected)
        self.assertEqual(marks(self.loader(cache_dir=folder)), expected)
        self.assertEqual(len(list(folder.rglob("*.tiles"))), 10)

    def test_the_structs_are_those_of_the_header(self):
        structs = [
            kind for name, kind in {**vars(_native), **vars(_cocodet)}.items() if name[:3] in ("cp_", "cd_")
        ]
        checks = [f'_Static_assert(sizeof({s.__name__}) == {ctypes.sizeof(s)}, "");' for s in structs]
        checks += [
            f'_Static_assert(offsetof({s.__name__}, {name}) == {getattr(s, name).offset}, "");'
            for s in structs
            for name, _ in s._fields_
        ]
        self.assertGreater(len(checks), 70)
        source = "\n".join(["#include <cocodet.h>", *checks])
        subprocess.run(
            ["cc", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"], input=source, text=True, check=True
        )

    def test_other_formats_and_a_list_of_datasets(self):
        self.call("convert", self.set, "--val", self.set.parent / "val.json", "-o", "yolo", "--to", "yolo")
        val = read_json(self.set.parent / "val.json")
        yaml = self.dir / "yolo" / "data.yaml"

        def count(source, **options):
            return sum(len(batch.labels) for batch in cocoprep.Loader(source, **options))

        self.assertEqual(count(yaml.parent, format="yolo", split="val"), len(val["annotations"]))
        self.assertEqual(count([self.set, {"ann_file": yaml, "split": "val"}]), 80 + len(val["annotations"]))
        with self.assertRaisesRegex(cocoprep.ArgumentError, "must be train, val or test"):
            count(yaml, split="holdout")

    def test_crowds_can_be_read_as_instances(self):
        content = read_json(self.set)
        for annotation in content["annotations"]:
            annotation["iscrowd"] = 1
        self.set.write_text(json.dumps(content))
        loader = cocoprep.Loader(self.set, crowds_as_instances=True, wrong_size="keep", bit_depth=12)
        self.assertEqual(sum(len(batch.labels) for batch in loader), len(content["annotations"]))

    def test_channels_and_intensity(self):
        def pixels(**options):
            return next(iter(cocoprep.Loader(self.set, shuffle=False, **options))).images.astype(int)

        plain, picked = pixels(), pixels(channels=[2, 0], intensity="range:0,85")
        np.testing.assert_array_equal(picked[:, :2], np.minimum(3 * plain[:, [2, 0]], 255))
        self.assertFalse(picked[:, 2].any())
        np.testing.assert_array_equal(pixels(channels=0), plain[:, [0, 0, 0]])
        with self.assertRaisesRegex(cocoprep.ArgumentError, "percentile:LOW,HIGH"):
            pixels(intensity="bright")

    def test_an_epoch_can_repeat_its_images(self):
        for options in ({"repeat": 3}, {"config": {"pipeline": [], "repeat": 3}}):
            seen = [i for batch in cocoprep.Loader(self.set, **options) for i in batch.image_index]
            self.assertEqual(sorted(seen), sorted([*range(10)] * 3))

    def test_balanced_ranks_share_the_same_steps_more_evenly(self):
        content = read_json(self.synth(16, 16, "64x64", "uneven"))
        content["annotations"] = [a for a in content["annotations"] if a["id"] % 16 < a["image_id"]]
        path = self.write_json("uneven/train.json", content)
        images, gaps = [], []
        for balance in (False, True):
            ranks = [
                list(cocoprep.Loader(path, batch_size=3, rank=rank, world_size=4, balance_ranks=balance))
                for rank in range(4)
            ]
            images.append([sorted(i for batch in step for i in batch.image_index) for step in zip(*ranks)])
            gaps.append(np.ptp([len(batches[0].labels) for batches in ranks]))
        self.assertEqual(*images)
        self.assertLess(gaps[1], gaps[0] / 2)

    def test_a_batch_is_what_dump_writes_and_is_not_copied(self):
        pipeline = [{"type": "LoadAnnotations", "with_mask": True, "with_seg": True}, *PIPELINE]
        config = self.write_json(
            "config.json",
            {"pipeline": pipeline, "classes": [c["name"] for c in read_json(self.set)["categories"]][::-1]},
        )
        self.call(
            "dump",
            self.set,
            "-o",
            "batch",
            "--config",
            config,
            "--seed",
            3,
            "--mask-stride",
            2,
            "--rotated-boxes",
        )
        dumped = read_safetensors(self.dir / "batch")[0]
        for mask_format in ("packed", "dense"):
            batch = next(
                iter(
                    cocoprep.Loader(
                        self.set,
                        config=config,
                        seed=3,
                        mask_stride=2,
                        rotated_boxes=True,
                        mask_format=mask_format,
                    )
                )
            )
            for name, expected in dumped.items():
                np.testing.assert_array_equal(getattr(batch, name), expected, name, strict=True)
        self.assertEqual(np.from_dlpack(batch.masks).ctypes.data, batch._view.masks)

    def test_kept_batches_never_change_and_never_block(self):
        expected = marks(batch for loader in [self.loader()] for _ in range(4) for batch in loader)
        for prefetch in (1, 2, 5):
            loader = self.loader(prefetch=prefetch)
            kept = [batch for _ in range(4) for batch in loader]
            image, capsule = kept[-1].images[0], np.from_dlpack(kept[0].images)
            del loader
            self.assertEqual(marks(kept), expected)
            del kept
            gc.collect()
            list(self.loader(seed=9))
            self.assertTrue(
                expected[-1][1].startswith(image.tobytes()) and expected[0][1] == capsule.tobytes()
            )

    def test_a_plain_loop_keeps_to_the_planned_buffers(self):
        loader = self.loader()
        addresses = {batch.images.ctypes.data for _ in range(10) for batch in loader}
        self.assertLessEqual(len(addresses), loader.plan["prefetch"])

    def test_epochs_behave_as_in_pytorch(self):
        loader = self.loader(batch_size=3)
        epochs = [marks(loader) for _ in range(3)]
        self.assertEqual([len(epoch) for epoch in epochs], [len(loader)] * 3)
        self.assertEqual([epoch[0][0] for epoch in epochs], [0, 1, 2])
        loader.set_epoch(1)
        unfinished = iter(loader)
        self.assertEqual(marks([next(unfinished)]), epochs[1][:1])
        self.assertEqual(marks(loader), epochs[2])
        self.assertRaisesRegex(cocoprep.Error, "one epoch at a time", next, unfinished)

    def test_a_state_resumes_within_an_epoch_or_after_it(self):
        whole = self.loader(seed=5)
        epochs = [marks(whole) for _ in range(3)]
        for taken, named, expected in [
            (2, None, epochs[0][2:]),
            (2, 0, epochs[0][2:]),
            (2, 2, epochs[2]),
            (len(whole), None, epochs[1]),
        ]:
            first, second = self.loader(seed=5), self.loader(threads=1)
            list(zip(range(taken), first))
            second.load_state_dict(json.loads(json.dumps(first.state_dict())))
            if named is not None:
                second.set_epoch(named)
            self.assertEqual(marks(second), expected)
        self.assertRaisesRegex(cocoprep.DataError, "damaged", second.load_state_dict, {})

    def test_waiting_frees_the_gil_and_hears_ctrl_c(self):
        # A shell starts its background jobs with SIGINT ignored.
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        loader, ticks = self.loader(SLOW, threads=1, batch_size=1, prefetch=1), []

        def interrupt():
            ticks.extend(time.sleep(0.01) for _ in range(5))
            os.kill(os.getpid(), signal.SIGINT)

        thread, batches = threading.Thread(target=interrupt), iter(loader)
        with self.assertRaises(KeyboardInterrupt):
            thread.start()
            next(batches)
        thread.join()
        self.assertEqual((len(ticks), loader.counts["samples"]), (5, 0))

    def test_after_a_fork_it_works_or_raises(self):
        fresh, running = self.loader(), self.loader()
        held = next(iter(running))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            child = os.fork()
        if not child:
            signal.alarm(20)
            try:
                works = len(list(fresh)) == len(fresh) and held.images.any()
                del held
                iter(running)
            except cocoprep.Error as error:
                running.close()
                os._exit(0 if works and "forked" in str(error) else 1)
            finally:
                os._exit(2)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(len(list(running)), len(running))
        self.assertRaises(TypeError, pickle.dumps, running)

    def test_failures_are_exceptions_with_the_librarys_message(self):
        for kind, words, options in [
            (ValueError, 'did you mean "RandomFlip"', {"pipeline": [{"type": "RandomFilp"}]}),
            (MemoryError, "the memory budget is 1.0 MiB", {"memory_budget": "1M"}),
            (ValueError, "such as 512M", {"memory_budget": "lots"}),
            (ValueError, "packed or dense", {"mask_format": "rle"}),
            (ValueError, "out of range", {"batch_size": 1 << 40}),
            (ValueError, "dict with its type", {"pipeline": [object()]}),
        ]:
            with self.subTest(words), self.assertRaisesRegex(kind, words) as caught:
                self.loader(**options)
            self.assertIsInstance(caught.exception, cocoprep.Error)
        self.assertRaisesRegex(OSError, "nowhere.json", cocoprep.Loader, self.dir / "nowhere.json")
        with self.loader() as loader:
            os.truncate(loader.image_path(0), 700)
            with self.assertWarnsRegex(cocoprep.DataWarning, "000001.jpg"):
                list(loader)
        self.assertRaisesRegex(cocoprep.Error, "closed", iter, loader)

    def test_the_tools_are_functions(self):
        self.assertEqual(cocoprep.check(self.set)["instances"], len(read_json(self.set)["annotations"]))
        self.assertIn("histogram", cocoprep.stats(self.set))
        self.assertLessEqual(
            cocoprep.build(self.set, self.dir / "out", 5, config=PIPELINE, tile=(48, 48))["most_annotations"],
            5,
        )
        truth = [
            {"score": 1, **{k: a[k] for k in ("image_id", "category_id", "bbox")}}
            for a in read_json(self.set)["annotations"]
        ]
        self.assertAlmostEqual(cocoprep.evaluate(self.set, truth)["bbox"][0], 1)
        self.assertRaisesRegex(cocoprep.Error, "--force", cocoprep.build, self.set, self.dir / "out", 5)
        self.assertRaisesRegex(
            cocoprep.ArgumentError, "unknown option", cocoprep.check, self.set, colour=True
        )

    @needs_cocodet
    def test_predict_is_one_too(self):
        self.call("train", self.set, "--model", "nano", "--steps", 1, "--work-dir", ".", tool="cocodet")
        found = cocoprep.predict(
            self.dir / "last.safetensors", self.dir / "set/images/000001.jpg", score_thr=0, max_dets=3
        )
        self.assertEqual([sorted(each["segmentation"]) for each in found], [["counts", "size"]] * 3)
