"""A job's study from the index, remembering the work that does not depend on its ROI.

A study is first looked at when its images have arrived, so the ROI finds them sorted already.
"""

from dataclasses import dataclass, replace

from dcenode.node.dicom.dynamics import find_stacks
from dcenode.node.dicom.instance import SUMMARY_VERSION, Instance, read_instance
from dcenode.node.dicom.stack import Stack
from dcenode.node.dicom.study import Study
from dcenode.node.store import summaries
from dcenode.node.store.database import Database
from dcenode.node.store.folder import DataFolder

MOST_FRAMES = 30_000  # in memory, at about 3 kB each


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
        if memory.images != study.images:
            memory.stacks, memory.images = tuple(find_stacks(study.images)), study.images
        return memory.stacks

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
