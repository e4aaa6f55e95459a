"""What a worker remembers of a study never outlives what the index says of it."""

import pytest
from pydicom import dcmread

from dcenode.node.dicom import scene
from dcenode.node.dicom.study import group_studies
from dcenode.node.services import recall
from dcenode.node.services.assess import assess_study
from dcenode.node.services.jobs import JobRunner
from dcenode.node.services.recall import Recall
from dcenode.node.store import results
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


@pytest.mark.parametrize("layout", [{"scaling": "per-frame"}, {"transfer_syntax": "rle"}])
def test_reading_ahead_spares_whole_slices_and_changes_nothing(
    parts, study, survey, monkeypatch, layout
):
    written = study(**layout)
    expected = results.storable(assess_study(survey(written.folder), None).to_json())
    parts.configure(destinations=[{"address": "A@host:1", "objects": ["report"]}])
    runner = JobRunner(parts.database, parts.folder, parts.settings, None)
    for paths in (written.image_paths, written.roi_paths):
        parts.send(*paths)
        parts.clock.advance(seconds=1)
        assert runner.run_next() and not runner.run_next()
        if "scaling" in layout:
            monkeypatch.setattr(scene, "read_stored", None)

    assert parts.job()["results"][0]["findings"] == expected


def test_reading_ahead_makes_room_by_forgetting_the_oldest(parts, study, monkeypatch):
    memory, stacks = Recall(parts.database, parts.folder), []
    for seed in (1, 2, 3):
        parts.send(*study(seed).image_paths)
        stacks += look(memory, seed)[1]
        size = len(stacks[0].instances) * scene.blocks_in_slice(stacks[0])
        monkeypatch.setattr(recall, "MOST_BLOCKS", 2 * size)
        memory.expect_lesion_on(stacks[-1:])
        while memory.read_some_ahead():
            pass

    assert [len(stack.digests) for stack in stacks] == [0, 32, 32]


def test_other_pixels_under_the_same_headers_are_read_again(parts, study):
    memory, images = Recall(parts.database, parts.folder), list(map(dcmread, study().image_paths))
    parts.send(*images, *study().roi_paths)
    memory.expect_lesion_on(stacks := look(memory)[1])
    assert memory.read_some_ahead() and stacks[0].digests
    parts.work()
    purge_job(parts.database, parts.folder, 1, "an operator", everything=True)
    images[0].PixelData = images[1].PixelData
    parts.send(*images)

    assert not look(memory)[1][0].digests
