"""What `init` has guessed."""

from dataclasses import dataclass, field

from rankloom.drafting.samples import Sample


@dataclass
class Draft:
    time: str | None = None
    user: str | None = None
    item: str | None = None
    tables: list[tuple[Sample, str]] = field(default_factory=list)
    features: dict[str, dict[str, object]] = field(
        default_factory=lambda: {"user": {}, "context": {}, "item": {}}
    )
    tasks: dict[str, dict[str, object]] = field(default_factory=dict)
    history: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each unused column is."""
