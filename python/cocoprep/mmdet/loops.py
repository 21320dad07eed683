"""MMEngine's training loops, fed by cocoprep's loader. `loader` holds keywords for cocoprep.Loader."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from mmdet.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop

from cocoprep.mmdet.dataloader import TrainDataloader


@LOOPS.register_module()
class CocoprepEpochLoop(EpochBasedTrainLoop):
    def __init__(
        self, runner: Any, dataloader: Any, *args: Any, loader: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(runner, TrainDataloader(runner, dataloader, loader or {}), *args, **kwargs)

    def run(self) -> Any:
        self.dataloader.take_over_switches()  # of hooks registered since
        return super().run()

    def run_epoch(self) -> None:
        self.dataloader.set_epoch(self.epoch)
        super().run_epoch()


@LOOPS.register_module()
class CocoprepIterLoop(IterBasedTrainLoop):
    def __init__(
        self, runner: Any, dataloader: Any, *args: Any, loader: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(runner, TrainDataloader(runner, dataloader, loader or {}), *args, **kwargs)

    def run(self) -> Any:
        """After a resume the stock loop discards a batch for each step so far. Ours can seek."""
        self._batches: Iterator[Any] = self.dataloader.endless(self.iter)
        self.dataloader_iterator = itertools.repeat(None)
        return super().run()

    def run_iter(self, data_batch: Any) -> None:
        super().run_iter(next(self._batches))
