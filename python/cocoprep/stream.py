"""A C loader, and who holds its buffers. Private."""

from __future__ import annotations

import ctypes
import json
import os
import threading
import warnings
import weakref
from typing import Any

from cocoprep import _native
from cocoprep.dataset import Dataset
from cocoprep.errors import DataWarning, Error, OutOfMemoryError
from cocoprep.pipeline import Pipeline


class Claim:
    """One batch's memory: a buffer of the loader's, or one that it has given up."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.detached = 0
        self.holder: weakref.ref[Hold]


class Hold:
    """Lives as long as a batch or any array of it."""

    def __init__(self, stream: Stream, claim: Claim) -> None:
        self.stream, self.claim = stream, claim

    def __del__(self) -> None:
        self.stream.release(self.claim)


class Stream:
    def __init__(self, dataset: Dataset, pipeline: Pipeline, options: dict[str, Any]) -> None:
        self.library = _native.library()
        self._get_process = os.getpid  # a batch may be released at exit, after `os` has been torn down
        self.process = os.getpid()
        self.started = False
        messages: list[bytes] = []
        self.messages = messages
        self.warn = _native.WarnFunction(lambda _, message: messages.append(message))
        self.inputs: Any = dataset, pipeline  # which must outlive the loader
        settings = _native.options_of(_native.cp_loader_options, warn=self.warn, **options)
        self._handle = _native.make("cp_loader_open", dataset.handle, pipeline.handle, ctypes.byref(settings))
        self.plan = _native.as_dict(self.library.cp_loader_plan(self._handle).contents)
        self.length: int = self.library.cp_loader_batches_per_epoch(self._handle)
        self.claims: list[Claim] = []
        self.in_use = threading.RLock()
        # A lock of its own, so that dropping a batch never waits for the next one. It is reentrant, since the
        # garbage collector may drop a batch while it is held.
        self.claiming = threading.RLock()

    def _lost_to_fork(self) -> bool:
        """Threads do not survive a fork, though their locks do."""
        return self.started and self._get_process() != self.process

    def handle(self) -> int:
        if self._lost_to_fork():
            raise Error("this Loader was running when the process forked; make a new one in the child")
        if not self._handle:
            raise Error("this Loader is closed")
        return self._handle

    def call(self, name: str, *arguments: Any) -> Any:
        self.handle()
        with self.in_use:
            return getattr(self.library, f"cp_loader_{name}")(self.handle(), *arguments)

    def state(self) -> dict[str, Any]:
        return json.loads(self.call("state"))

    def restore(self, state: dict[str, Any]) -> None:
        self.handle()
        with self.in_use:
            _native.call("cp_loader_restore", self.handle(), json.dumps(state).encode())

    def _detach_down_to(self, most: int) -> None:
        with self.claiming:
            while len(self.claims) > most:
                claim = self.claims[0]
                kept = claim.holder()  # so that a collection cannot release it meanwhile
                if kept is None:  # its release is waiting for the lock
                    self._release_held(claim)
                    continue
                claim.detached = _native.make("cp_loader_detach", self._handle, claim.address)
                self.claims.remove(claim)

    def _release_held(self, claim: Claim) -> None:
        if claim in self.claims:
            self.claims.remove(claim)
            self.library.cp_loader_release(self._handle, claim.address)

    def release(self, claim: Claim) -> None:
        if self._lost_to_fork():
            return
        with self.claiming:
            self._release_held(claim)
            self.library.cp_detached_free(claim.detached)

    def next(self) -> tuple[Any, Hold]:
        self.handle()
        self.process, self.started = os.getpid(), True
        # A plain loop holds one batch, which stays in the loader's buffer. Older batches are detached, so
        # that the loader has buffers to fill.
        self._detach_down_to(min(self.plan["prefetch"] - 1, max(self.plan["prefetch"] - 2, 1)))
        while not self.call("wait", 50):  # Python handles signals between these
            pass
        with self.in_use, self.claiming:
            claim = Claim(_native.make("cp_loader_next", self.handle()))
            hold = Hold(self, claim)
            claim.holder = weakref.ref(hold)
            self.claims.append(claim)
            view = _native.cp_batch.from_buffer_copy(
                ctypes.string_at(claim.address, ctypes.sizeof(_native.cp_batch))
            )
        while self.messages:
            warnings.warn(self.messages.pop(0).decode(errors="replace"), DataWarning, stacklevel=3)
        return view, hold

    def close(self) -> None:
        """Batches that are still held stay whole."""
        if self._lost_to_fork() or not self._handle:
            return
        with self.in_use, self.claiming:
            try:
                self._detach_down_to(0)
            except OutOfMemoryError:  # then the loader has to stay
                return
            self.library.cp_loader_close(self._handle)
            self._handle, self.inputs = 0, None
