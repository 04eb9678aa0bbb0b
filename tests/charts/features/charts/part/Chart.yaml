apiVersion: v1
name: part
version: 2.1.0
