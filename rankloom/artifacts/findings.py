"""What validation found in the data."""

from rankloom.artifacts.records import Record
from rankloom.console import say


class Findings(Record):
    file_name = "findings.json"

    has_tfdv: bool = False
    drift: dict[str, float] = {}
    """TFDV's L∞ distance from training to test, over tokens or a number's fifths."""
    anomalies: dict[str, str] = {}
    """Where the test rows break the schema that TFDV inferred from the training rows."""

    def show(self) -> None:
        if not self.has_tfdv:
            say("  TFDV is not installed (it comes with rankloom[tfx]), so it gives no statistics")
        elif self.drift:
            name = max(self.drift, key=self.drift.__getitem__)
            say(f"  {len(self.anomalies)} anomalies; most drift: {name}, {self.drift[name]:.3f}")
        for name, anomaly in self.anomalies.items():
            say(f"  {name}: {anomaly}", "yellow")
