"""Write an Operon plugin: subclass Plugin, and name an instance of it `plugin` in plugin.py."""

from .api import Api, Kind
from .cluster import Cluster
from .model import (
    Assessment,
    Child,
    Cleanup,
    Condition,
    Empty,
    Input,
    Invalid,
    Metadata,
    Needs,
    Object,
    Output,
    Read,
    Retry,
    Secret,
    Verdict,
)
from .plugin import Plugin
from .readiness import assess_children, readiness

__all__ = [
    "Api",
    "Assessment",
    "Child",
    "Cleanup",
    "Cluster",
    "Condition",
    "Empty",
    "Input",
    "Invalid",
    "Kind",
    "Metadata",
    "Needs",
    "Object",
    "Output",
    "Plugin",
    "Read",
    "Retry",
    "Secret",
    "Verdict",
    "assess_children",
    "readiness",
]
