module operon.dev/conformance

go 1.24

require operon.dev/sdk v0.0.0

replace operon.dev/sdk => ../sdk-go
