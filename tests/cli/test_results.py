"""The files of `cocodet predict`: their names, their text, and where they may be written."""

import json
import os
import zipfile

from cli.test_dialects import write_png
from cli.test_slides import level
from harness import files_of, needs_cocodet, needs_codecs, read_json, unless_for_threads, without_sanitizers
from image_files import page, tiff
from ring_model import RingModelTest, read_csv

FOLDERS = ("labels", "geojson", "rois", "draw", "yolo", "dota")
EVERYTHING = [word for name in FOLDERS for word in (f"--{name}", f"out/{name}")]
EVERYTHING += ["--table", "out/table.csv", "--counts", "out/counts.csv"]


@needs_cocodet
@needs_codecs
@unless_for_threads
class Results(RingModelTest):
    def setUp(self):
        super().setUp()
        self.out = self.dir / "out"
        self.add_image("a.png")

    def add_image(self, name):
        write_png(self.dir / "set" / "images" / name, 96, 64)

    def assert_refused(self, message, *flags, source="set"):
        before = files_of(self.dir)
        self.assertIn(message, self.predict(source, *flags, status=(1, 2)).stderr)
        self.assertEqual(files_of(self.dir), before)

    def test_an_image_without_objects_has_every_output(self):
        self.predict("set", *EVERYTHING, threshold=1)
        self.assertEqual([row["count"] for row in read_csv(self.out / "counts.csv")], ["0"] * 5)
        self.assertEqual(
            (self.out / "table.csv").read_text(),
            "file_name,object,class,score,area,centroid_x,centroid_y,box_x1,box_y1,box_x2,box_y2,"
            "perimeter,major_axis,minor_axis,angle,mean_intensity,unit\n",
        )
        self.assertEqual(read_json(self.out / "geojson" / "a.geojson")["features"], [])
        with zipfile.ZipFile(self.out / "rois" / "a.zip") as rois:
            self.assertEqual(rois.namelist(), [])
        self.assertEqual((self.out / "yolo" / "labels" / "a.txt").read_text(), "")
        self.assertEqual(os.listdir(self.out / "labels"), ["a.tif"])

    def test_names_stay_text(self):
        ordinary = ['one, "two".png', "größe 5;6.png", "x=y-1.png", "two\nlines.png"]
        formulas = ["=1+1.png", "+a.png", "-b.png", "@c.png"]
        for name in ordinary + formulas:
            self.add_image(name)
        self.write_model(classes=json.dumps([f'=HYPERLINK("{i}",1)' for i in range(5)]))
        self.predict("set/images", "--table", "table.csv", "--counts", "counts.csv", cap=2)
        for file in ("table.csv", "counts.csv"):
            rows = read_csv(self.dir / file)
            self.assertEqual(
                {row["file_name"] for row in rows}, {"a.png", *ordinary, *(f"'{name}" for name in formulas)}
            )
            for row in rows:
                self.assertRegex(row["class"], r"""^'=HYPERLINK\("\d",1\)$""")

    def test_equal_names_in_subfolders(self):
        self.add_image("deeper/a.png")
        done = self.predict("set/images", *EVERYTHING, cap=2)
        self.assertIn("those of deeper/a.png are named a@1", done.stderr)
        for folder in (*FOLDERS[:4], "yolo/images", "yolo/labels", "dota/images", "dota/labelTxt"):
            self.assertEqual(sorted(path.stem for path in (self.out / folder).iterdir()), ["a", "a@1"])
        self.assertEqual(read_json(self.out / "geojson" / "a@1.geojson")["file_name"], "deeper/a.png")

    def test_the_labels_can_be_trained_on(self):
        self.write_model(whole_ring=True)
        self.predict("set/images", *EVERYTHING, "--geojson", "set/images", cap=1)
        (row,) = read_csv(self.out / "table.csv")
        for source in ("out/yolo", "set/images"):
            report = self.report("check", source)
            self.assertEqual((report["instances"], report["mask_pixels"]), (1, int(row["area"])))
        self.assertEqual(self.report("check", "out/dota")["instances"], 1)
        words = ("--model", "nano", "--steps", 1, "--work-dir", "again", "--threads", 1)
        self.call("train", "out/yolo", *words, tool="cocodet")

    def test_a_run_can_be_repeated_but_keeps_a_dataset(self):
        flags = ("--labels", "set/labels", "--geojson", "set", "--rois", "set", "--table", "set/labels/a.csv")
        self.predict("set/images", *flags, "--yolo", "yolo")
        first = files_of(self.dir)
        self.predict("set/images", *flags)
        self.assertEqual(files_of(self.dir), first)
        self.assert_refused("yolo/images exists", "--yolo", "yolo")

    def test_bad_destinations_are_refused(self):
        write_png(self.dir / "set" / "masks" / "a.png", 96, 64)
        (self.dir / "truth").mkdir()
        for name in ("a.tif", "a.geojson", "a.zip"):
            (self.dir / "truth" / name).write_text("a person's work")
        (self.dir / "truth" / "a.png").symlink_to(self.dir / "set" / "images" / "a.png")
        for message, *flags in (
            ("--table FILE.csv", "-o", "out.CSV"),
            ("--labels DIR", "-o", "out.tif"),
            ("--yolo DIR", "-o", "out.txt"),
            ("name a .csv file", "--table", "out.xlsx"),
            ("holds the images themselves", "--labels", "set/images"),
            ("holds a dataset's labels", "--labels", "set/masks"),
            ("holds a dataset's labels", "--draw", "set/masks"),
            ("truth/a.tif is no earlier prediction", "--labels", "truth"),
            ("truth/a.geojson is no earlier prediction", "--geojson", "truth"),
            ("truth/a.zip is no earlier prediction", "--rois", "truth"),
            ("truth/a.png is an input", "--draw", "truth"),
            ("set/images exists", "--dota", "set"),
            ("both/labels exists", "--yolo", "both", "--labels", "both/labels"),
            ("a folder of their own", "--yolo", "same", "--dota", "same"),
            ("would replace the input", "--table", "rings"),
            ("would replace the input", "--counts", "set/images/a.png"),
            ("named for two outputs", "--table", "t.csv", "--counts", "./t.csv"),
            ("missing/t.csv: cannot write it", "--yolo", "new", "--table", "missing/t.csv"),
            ("rings: cannot make the folder", "--rois", "rings"),
        ):
            with self.subTest(flags):
                self.assert_refused(message, *flags)

    def test_damage_in_a_slide_costs_only_what_is_near_it(self):
        fields, _, count = page(66_000, 256, {}, tile=256)
        (self.dir / "slide.tif").write_bytes(tiff((fields, dict.fromkeys(range(8), b"damaged"), count)))
        damaged = dict.fromkeys(range(0, count, 8), b"damaged")
        (self.dir / "pyramid.tif").write_bytes(tiff((fields, damaged, count), level(66_000, 256, [], 8)))
        self.predict("pyramid.tif", "--table", "table.csv", scale=0.05)
        self.assertEqual({row["mean_intensity"] for row in read_csv(self.dir / "table.csv")}, {"", "0"})
        done = self.predict("slide.tif", "--counts", "counts.csv", "--draw", "drawn", scale=0.02)
        self.assertIn("it has no picture", done.stderr)
        self.assertEqual(len(read_csv(self.dir / "counts.csv")), 5)

    @without_sanitizers
    def test_a_slide_stays_in_its_plan(self):
        (self.dir / "slide.tif").write_bytes(tiff(*(level(70_000, 2000, [], step) for step in (1, 8))))
        done = self.predict("slide.tif", *EVERYTHING, "--json", scale=0.04, cap=300)
        planned = float(done.stderr.split("in at most ")[1].split(" MiB")[0])
        self.assertGreater(len(read_csv(self.out / "table.csv")), 20)
        self.assertLess(json.loads(done.stdout)["peak_rss_bytes"], planned * 2**20)
        self.predict("slide.tif", "--labels", "out/labels", scale=0.01)  # it knows its own tiled file
