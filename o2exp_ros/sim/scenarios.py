"""The four scenarios of the O²Exp paper, section 4.4. An update lies after the first and after the third."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scenario:
    title: str
    kinds: tuple[str, ...]  # for `Seabed.kinds`: a name given twice is twice as frequent


SCENARIOS = (
    Scenario("Two new kinds appear", ("echinus", "scallop", "holothurian")),
    Scenario("The new kinds again, and starfish return", ("echinus", "starfish", "scallop", "holothurian")),
    Scenario("A third new kind appears", ("echinus", "scallop", "holothurian", "sponge", "sponge")),
    Scenario("All five kinds together", ("echinus", "starfish", "scallop", "holothurian", "sponge")),
)
