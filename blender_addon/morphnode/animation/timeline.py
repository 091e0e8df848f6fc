"""The transition and the time of each output frame."""

from typing import NamedTuple

from .job import Job


class TimelineEntry(NamedTuple):
    """Times run from 0 to 1, or overshoot. An adjacent frame in another transition has the time 0 or 1."""

    transition: int
    time: float
    previous_time: float
    next_time: float


def build_timeline(job: Job, transition_frame_count: int) -> list[TimelineEntry]:
    """The count includes both ends. An image that two transitions share appears once, plus its hold."""
    interval_count = transition_frame_count - 1
    if job.time is not None:
        time_step = 1 / interval_count
        return [TimelineEntry(0, job.time, job.time - time_step, job.time + time_step)]
    steps = [(0, 0)] + [
        (transition, step)
        for transition in range(job.transition_count)
        for step in range(1, interval_count + 1)
    ]
    if job.ping_pong:
        steps += steps[-2::-1]
    if job.ping_pong or job.loop:
        steps.pop()  # it duplicates the first frame
    frames = [
        (transition, job.easing.compute_time(step / interval_count))
        for transition, step in steps
        for _ in range(1 + job.hold * (step in (0, interval_count)))
    ]

    def get_clamped_time(index: int, transition: int) -> float:
        other_transition, time = frames[min(max(index, 0), len(frames) - 1)]
        return time if other_transition == transition else float(other_transition > transition)

    return [
        TimelineEntry(
            transition, time, get_clamped_time(index - 1, transition), get_clamped_time(index + 1, transition)
        )
        for index, (transition, time) in enumerate(frames)
    ]
