module operon.dev/sdk

go 1.24
