"""Turns a PythonApp into a Deployment."""

from dataclasses import dataclass
from typing import Annotated

from operon import Api, Child, Empty, Input, Kind, Output, Plugin


@dataclass
class Spec:
    image: Annotated[str, "The container image."]
    replicas: Annotated[int, "How many pods to run.", {"minimum": 0}] = 1


class PythonAppPlugin(Plugin[Spec, Empty]):
    name = "python-app"
    version = "0.1.0"
    api = Api("example.com/v1", "PythonApp", "pythonapps")
    writes = (Kind.DEPLOYMENT,)

    def render(self, parent: Input[Spec, Empty]) -> Output:
        labels = {"app": parent.metadata.name}
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": parent.metadata.name},
            "spec": {
                "replicas": parent.spec.replicas,
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {"containers": [{"name": "app", "image": parent.spec.image}]},
                },
            },
        }
        return Output([Child("deployment", deployment)])


plugin = PythonAppPlugin()
