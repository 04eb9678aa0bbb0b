# The config of the chart golden.
api: { apiVersion: platform.example.com/v1, kind: WebApp }
