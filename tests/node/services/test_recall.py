"""What a worker remembers of a study never outlives what the index says of it."""

from pydicom import dcmread

from dcenode.node.dicom.study import group_studies
from dcenode.node.services import recall
from dcenode.node.services.recall import Recall
from dcenode.node.store.purging import purge_job


def look(memory, job_id=1):
    instances = memory.instances(job_id)
    return instances, memory.stacks(job_id, group_studies(instances)[0])


def test_it_follows_arrivals_resends_and_purges(parts, study):
    memory, written = Recall(parts.database, parts.folder), study(roi_format="rtstruct")

    def checked_look():
        instances, stacks = look(memory)
        fresh, fresh_stacks = look(Recall(parts.database, parts.folder))
        assert instances == fresh
        assert [one.phases for one in stacks] == [one.phases for one in fresh_stacks]
        return instances, stacks

    parts.send(*written.image_paths[:-1])
    assert checked_look()[1][0].problem
    parts.send(written.image_paths[-1])
    _, stacks = checked_look()
    assert not stacks[0].problem
    parts.send(*written.roi_paths)
    assert checked_look()[1] is stacks

    edited = dcmread(written.roi_paths[0])
    edited.SeriesDescription = "edited"
    parts.send(edited)
    assert checked_look()[0][-1].series_description == "edited"

    parts.work(after_s=60)
    purge_job(parts.database, parts.folder, 1, "an operator", everything=True)
    rescaled = list(map(dcmread, written.image_paths))  # the same UIDs, and the same row ids
    for image in rescaled:
        image.RescaleSlope = 2
    parts.send(*rescaled)
    assert checked_look()[1][0].first.frame.slope == 2


def test_the_study_unused_for_longest_is_forgotten(parts, study, monkeypatch):
    monkeypatch.setattr(recall, "MOST_FRAMES", 2)
    memory = Recall(parts.database, parts.folder)
    for seed in (1, 2, 3):
        parts.send(study(seed).image_paths[0])
    first, second = memory.instances(1), memory.instances(2)
    memory.instances(1)
    memory.instances(3)

    assert memory.instances(1)[0] is first[0]
    assert memory.instances(2)[0] is not second[0]
