"""A job's study from the index, remembering the work that does not depend on its ROI.

A study is first looked at when its images have arrived, so the ROI finds them sorted already, and
read ahead if the worker had nothing else to do.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from dcenode.node.dicom.dynamics import find_stacks
from dcenode.node.dicom.instance import SUMMARY_VERSION, Instance, read_instance
from dcenode.node.dicom.scene import blocks_in_slice, read_ahead
from dcenode.node.dicom.stack import Stack
from dcenode.node.dicom.study import Study
from dcenode.node.store import summaries
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder

MOST_FRAMES = 30_000  # in memory, at about 3 kB each
MOST_BLOCKS = 50_000_000  # of four bytes, in the images that have been read ahead
_STEP_FILES = 32


@dataclass
class _Memory:
    instances: dict[summaries.Content, Instance]
    images: tuple[Instance, ...] = ()
    stacks: tuple[Stack, ...] = ()  # of those images

    def __post_init__(self) -> None:
        self.frames = sum(len(instance.frames) or 1 for instance in self.instances.values())


class Recall:
    """The index is asked every time what the study holds. Memory goes by content alone."""

    def __init__(self, database: Database, folder: DataFolder) -> None:
        self._database = database
        self._folder = folder
        self._by_job: dict[int, _Memory] = {}  # the longest unused first
        self._ahead: Iterator[object] = iter(())

    def instances(self, job_id: int) -> list[Instance]:
        """Those of the study and of the studies related to it, in the order of their arrival."""
        before = self._by_job.pop(job_id, _Memory({}))
        contents, unknown = summaries.summaries(self._database, job_id, known=before.instances)
        known = before.instances | self._parsed(unknown)
        self._by_job[job_id] = replace(before, instances={one: known[one] for one in contents})
        while len(self._by_job) > 1 and sum(m.frames for m in self._by_job.values()) > MOST_FRAMES:
            del self._by_job[next(iter(self._by_job))]
        return [known[content] for content in contents]

    def stacks(self, job_id: int, study: Study) -> tuple[Stack, ...]:
        """For a study that is made of the job's `instances`."""
        memory = self._by_job[job_id]
        # By identity: equal summaries may be those of other pixels.
        if list(map(id, memory.images)) != list(map(id, study.images)):
            memory.stacks, memory.images = tuple(find_stacks(study.images)), study.images
        return memory.stacks

    def expect_lesion_on(self, stacks: Iterable[Stack]) -> None:
        """Sets what `read_some_ahead` works on, and makes room for it."""
        wanted, room = [], MOST_BLOCKS
        for stack in stacks:
            if (size := len(stack.instances) * blocks_in_slice(stack)) <= room:
                wanted.append(stack)
                room -= size
        for memory in reversed(self._by_job.values()):
            for stack in (one for one in memory.stacks if one.digests and one not in wanted):
                if (room := room - len(stack.digests) * blocks_in_slice(stack)) < 0:
                    stack.digests.clear()
        self._ahead = chain.from_iterable(map(read_ahead, wanted))

    def read_some_ahead(self) -> bool:
        """A few milliseconds' work for an idle worker. Whether there was any."""
        return bool(list(islice(self._ahead, _STEP_FILES)))

    def _parsed(self, found: list[summaries.Summary]) -> dict[summaries.Content, Instance]:
        """Opens no file unless its summary is of another release."""
        instances, renewed = {}, []
        for summary in found:
            path = self._folder.root / summary.file
            if summary.version == SUMMARY_VERSION:
                instance = Instance.from_json(summary.text, path)
            else:
                instance = read_instance(path)
                renewed.append(replace(summary, version=SUMMARY_VERSION, text=instance.to_json()))
            instances[summary.file, summary.sha256] = instance
        if renewed:
            summaries.replace_summaries(self._database, renewed)
        return instances
