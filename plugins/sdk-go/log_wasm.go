package operon

//go:wasmimport operon:plugin/logging@1.0.0 log
func writeLog(level Level, message string)
