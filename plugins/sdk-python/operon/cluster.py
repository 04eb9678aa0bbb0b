"""What the host says about the cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_NUMBERS = re.compile(r"v?([0-9]+)\.([0-9]+)")


@dataclass(frozen=True)
class Cluster:
    version: str = ""
    """The API server's, such as `v1.34.3` or `v1.30.4+k3s1`. Empty if it is unknown."""
    kinds: Sequence[str] | None = None
    """Those of the plugin's kinds that are served, such as `apps/v1/Deployment`. None if the host doesn't say."""
    apis: Sequence[str] | None = None
    """Every version and kind that is served, such as `apps/v1`. It takes the option `discovers`, and a cluster."""

    @classmethod
    def from_context(cls, context: dict[str, Any]) -> "Cluster":
        """Reads the `context` of a call. An older host's says nothing of the cluster."""
        facts = context.get("cluster") or {}
        return cls(facts.get("version") or "", facts.get("kinds"), facts.get("apis"))

    def serves(self, api_version: str, kind: str) -> bool:
        """Whether it serves a kind that the plugin writes or reads. If the host doesn't say, every kind counts."""
        return self.kinds is None or f"{api_version}/{kind}" in self.kinds

    @property
    def major(self) -> int | None:
        return numbers[0] if (numbers := self._numbers()) else None

    @property
    def minor(self) -> int | None:
        return numbers[1] if (numbers := self._numbers()) else None

    def is_older_than(self, major: int, minor: int) -> bool:
        """False if the version is unknown."""
        numbers = self._numbers()
        return numbers is not None and numbers < (major, minor)

    def _numbers(self) -> tuple[int, int] | None:
        found = _NUMBERS.match(self.version)
        return (int(found[1]), int(found[2])) if found else None
