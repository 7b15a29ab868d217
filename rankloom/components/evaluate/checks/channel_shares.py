"""`channel_shares`: no channel's share of the lists jumps against the live model's."""

from collections.abc import Iterator

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import Evidence


def check(evidence: Evidence) -> Iterator[Check]:
    config, report = evidence.config, evidence.lists
    if not (evidence.live and report and config.lists and config.lists.channel):
        return
    if "live" not in report.mixes:
        reason = "the live model cannot read these rows, or no test list was shown"
        yield Check.not_judged("channel_shares", "lists", reason)
        return
    jumps = report.share_jumps(config.gate.channel_shares)
    detail = "; ".join(jumps) or "no channel's share has jumped against the live model's"
    detail += f" (limit: {config.gate.channel_shares:.0%} of it)"
    found = Check.of("channel_shares", "lists", bool(jumps), detail, can_last=True)
    yield found.excused("warning", "so did the logs") if evidence.follows_change else found
