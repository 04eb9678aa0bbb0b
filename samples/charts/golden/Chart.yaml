apiVersion: v2
name: golden
description: A web app with a Service and a password of its own.
version: 1.0.0
