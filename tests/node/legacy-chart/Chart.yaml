apiVersion: v2
name: legacy
description: An app whose selector, container and port are all named otherwise than a DotnetApp's
version: 1.0.0
