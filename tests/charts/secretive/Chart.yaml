apiVersion: v2
name: secretive
version: 1.0.0
