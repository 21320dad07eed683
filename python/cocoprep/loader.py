from __future__ import annotations

import os
import re
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cocoprep import _native
from cocoprep._native import StrPath
from cocoprep.batch import Batch
from cocoprep.dataset import Dataset
from cocoprep.errors import ArgumentError, Error
from cocoprep.pipeline import Pipeline
from cocoprep.stream import Stream


def to_bytes(name: str, size: int | str | None) -> int:
    if not isinstance(size, str):
        return int(size or 0)
    if not (match := re.fullmatch(r"(\d+(?:\.\d*)?) *(?:([KMGT])i?)?B?", size.strip(), re.IGNORECASE)):
        raise ArgumentError(f"{name} takes a size such as 512M or 12G, not {size!r}")
    return int(float(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper()))


def channel_list(channels: Sequence[int] | int | str | None) -> str | None:
    if channels is None or isinstance(channels, str):
        return channels
    return ",".join(map(str, channels)) if isinstance(channels, Iterable) else str(channels)


def choice(name: str, value: str, *choices: str) -> int:
    if str(value).lower() not in choices:
        raise ArgumentError(f"{name} is {value!r}, and must be {' or '.join(choices)}")
    return choices.index(value.lower())


class Loader:
    """Batches of a dataset in any format, a list of datasets, or a folder of images.

    Iterating runs one epoch. `pipeline` is an MMDetection transform list; `config` is a whole config, or the
    path of one. Keywords are the flags of `cocoprep bench` and the fields of cp_loader_options, and override
    the config's keys.
    """

    def __init__(
        self,
        ann: StrPath | Sequence[StrPath | Mapping[str, Any]] | Dataset,
        images: StrPath | None = None,
        pipeline: Any = None,
        batch_size: int = 2,
        *,
        config: Any = None,
        seed: int = 0,
        threads: int | None = None,
        shuffle: bool = True,
        no_shuffle: bool = False,
        no_cache: bool = False,
        exact: bool = False,
        strict: bool = False,
        memory_budget: int | str | None = None,
        cache_limit: int | str | None = None,
        prefetch: int | None = None,
        mask_stride: int = 1,
        mask_format: str = "packed",
        layout: str = "nchw",
        channel_order: str = "rgb",
        skip_normalize: bool = False,
        rotated_boxes: bool = False,
        keep_angles: bool = False,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        balance_ranks: bool = False,
        classes: Sequence[str] | StrPath | None = None,
        seg_maps: StrPath | None = None,
        seg_classes: int | None = None,
        filter_empty_gt: bool | None = None,
        min_size: int | None = None,
        group_by_aspect_ratio: bool | None = None,
        oversample_thr: float | None = None,
        repeat: int | None = None,
        wrong_size: str = "skip",
        crowds_as_instances: bool = False,
        bit_depth: int | None = None,
        format: str | None = None,
        split: str | None = None,
        channels: Sequence[int] | int | str | None = None,
        intensity: str | None = None,
        sample_by: str | None = None,
        cache_dir: StrPath | None = None,
        cache_dir_limit: int | str | None = None,
    ) -> None:
        if pipeline is not None and config is not None:
            raise ArgumentError("give either pipeline or config")
        if min(batch_size, mask_stride) < 1:
            raise ArgumentError("batch_size and mask_stride must be at least 1")
        if bit_depth is not None and not 8 <= bit_depth <= 16:
            raise ArgumentError(f"bit_depth is {bit_depth}, and must be from 8 to 16")
        steps = Pipeline(config or pipeline or [])
        given = {
            "classes": classes,
            "seg_maps": seg_maps,
            "seg_classes": seg_classes,
            "filter_empty_gt": filter_empty_gt,
            "min_size": min_size,
            "group_by_aspect_ratio": group_by_aspect_ratio,
            "oversample_thr": oversample_thr,
            "repeat": repeat,
            "sample_by": sample_by,
        }
        stated = {name: value for name, value in given.items() if value is not None}
        options = {**steps.data_options(), **stated}
        of_dataset = {
            name: options.pop(name) for name in ("classes", "seg_maps", "seg_classes") if name in options
        }
        options.update(
            batch_size=batch_size,
            seed=seed,
            threads=threads or 0,
            prefetch=prefetch or 0,
            mask_stride=mask_stride,
            no_shuffle=no_shuffle or not shuffle,
            no_cache=no_cache,
            exact=exact,
            strict=strict,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            balance_ranks=balance_ranks,
            skip_normalize=skip_normalize,
            rotated_boxes=rotated_boxes or keep_angles,
            keep_angles=keep_angles,
            memory_budget=to_bytes("memory_budget", memory_budget),
            cache_limit=to_bytes("cache_limit", cache_limit),
            cache_dir=None if cache_dir is None else os.fsencode(cache_dir),
            cache_dir_limit=to_bytes("cache_dir_limit", cache_dir_limit),
            mask_format=choice("mask_format", mask_format, "packed", "dense"),
            sample_by=choice("sample_by", options.get("sample_by", "image"), "image", "area", "objects"),
            layout=choice("layout", layout, "nchw", "nhwc"),
            channel_order=choice("channel_order", channel_order, "rgb", "bgr"),
        )
        if isinstance(ann, Dataset):
            self._dataset = ann
        else:
            self._dataset = Dataset(
                ann,
                images,
                threads=threads or 0,
                wrong_size=choice("wrong_size", wrong_size, "skip", "scale", "keep"),
                crowds_as_instances=crowds_as_instances,
                bit_depth=bit_depth or 0,
                format=format,
                split=split,
                channels=channel_list(channels),
                intensity=intensity,
                **of_dataset,
            )
            self._dataset.report_problems(strict)
        self._stream = Stream(self._dataset, steps, options)
        self._channels_last = bool(options["layout"])
        self._mask_stride = mask_stride
        weakref.finalize(self, self._stream.close)
        self._epoch = 0  # of the next iteration
        self._resuming = False  # whether that goes on from a loaded state, rather than from the epoch's start
        self._iteration: object = None
        self.batch_size = batch_size

    def __len__(self) -> int:
        """The batches of an epoch, on this rank."""
        return self._stream.length

    def _position(self) -> tuple[int, int]:
        state = self._stream.state()
        return int(state["epoch"]), int(state["position"])

    def _go_to_next_epoch(self) -> None:
        """Without a needless seek, which would discard what has been prefetched."""
        if not self._resuming and self._position() != (self._epoch, 0):
            self._stream.call("seek", self._epoch, 0)

    def __iter__(self) -> Iterator[Batch]:
        self._go_to_next_epoch()
        self._epoch, self._resuming, self._iteration = self._epoch + 1, False, object()
        return self._run(self._iteration)

    def _run(self, iteration: object) -> Iterator[Batch]:
        last = False
        while not last:
            if iteration is not self._iteration:
                raise Error("a Loader runs one epoch at a time, and another has begun; make a second Loader")
            batch = [Batch(*self._stream.next(), self._channels_last, self._mask_stride)]
            last = batch[0]._view.last_in_epoch
            yield batch.pop()  # a name here would keep its buffer

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next iteration. Without it, each takes the one after the last."""
        if epoch < 0:
            raise ArgumentError(f"epoch is {epoch}, and cannot be negative")
        self._resuming &= epoch == self._epoch
        self._epoch = epoch

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered. It is plain JSON, and serves any rank."""
        if self._iteration is None:
            self._go_to_next_epoch()
        return self._stream.state()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next iteration gives the rest of the state's epoch, unless `set_epoch` then names another."""
        self._stream.restore(state)
        self._epoch, self._resuming, self._iteration = self._position()[0], True, None

    def close(self) -> None:
        """Ends the threads and frees the buffers now. Batches that you keep stay whole."""
        self._stream.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Loader cannot be pickled; make one in each process, and pass its state_dict()")

    @property
    def plan(self) -> dict[str, int]:
        """The fields of cp_memory_plan, such as `planned_bytes`."""
        return dict(self._stream.plan)

    @property
    def counts(self) -> dict[str, int]:
        """What has become of the instances so far: the fields of cp_counts."""
        return _native.as_dict(self._stream.call("counts").contents)

    @property
    def classes(self) -> list[str]:
        """Names, by label."""
        return list(self._dataset.classes)

    def class_id(self, label: int) -> int | str:
        return self._dataset.id("class", label)

    def image_id(self, image_index: int) -> int | str:
        return self._dataset.id("image", image_index)

    def annotation_id(self, annotation_index: int) -> int | str:
        return self._dataset.id("annotation", annotation_index)

    def image_path(self, image_index: int) -> str:
        return self._dataset.text("image_path", image_index)
