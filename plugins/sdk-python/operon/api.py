"""The kind that a plugin serves, and the kinds that it touches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True
    restart_paths: Sequence[str] = ()
    """JSON pointers under which a change restarts pods."""

    CONFIG_MAP: ClassVar["Kind"]
    DEPLOYMENT: ClassVar["Kind"]
    JOB: ClassVar["Kind"]
    SECRET: ClassVar["Kind"]
    SERVICE: ClassVar["Kind"]
    STATEFUL_SET: ClassVar["Kind"]


Kind.CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
Kind.DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", restart_paths=["/spec/template"])
Kind.JOB = Kind("batch/v1", "Job", "jobs")
Kind.SECRET = Kind("v1", "Secret", "secrets")
Kind.SERVICE = Kind("v1", "Service", "services")
Kind.STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", restart_paths=["/spec/template"])


@dataclass(frozen=True)
class Api:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True
    short_names: Sequence[str] = ()
    columns: Sequence[dict[str, str]] = ()
    """As in a CRD's additionalPrinterColumns. Status and age follow them."""
    attach: str | None = None
    """A label selector. With one the kind is someone else's, and each of its objects that matches is a parent."""

    def crd(self, spec: dict[str, Any], status: dict[str, Any]) -> dict[str, Any]:
        group, _, version = self.api_version.rpartition("/")
        schema = {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": status}}
        columns = [
            *self.columns,
            {"name": "Status", "type": "string", "jsonPath": '.status.conditions[?(@.type=="Ready")].reason'},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ]
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "spec": {
                "group": group,
                "names": {"kind": self.kind, "plural": self.plural, "shortNames": list(self.short_names) or None},
                "scope": "Namespaced" if self.namespaced else "Cluster",
                "versions": [
                    {"name": version, "schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": columns}
                ],
            },
        }
