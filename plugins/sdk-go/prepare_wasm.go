package operon

import "runtime"

//go:wasmexport operon:plugin/preparer@1.0.0#prepare
func prepare(config, length uint32) uint32 {
	text := span{config, length}.bytes()
	return answer(func(plugin Exports) (any, error) {
		return nil, plugin.(interface{ callPrepare([]byte) error }).callPrepare(text)
	}, func(*writer, any) {})
}

func (plugin *Plugin[Spec, Config]) callPrepare(text []byte) error {
	config, err := load[Config](text, "", false)
	if err != nil {
		return err
	}
	if preparedConfig = config; plugin.Prepare != nil {
		plugin.Prepare(config)
	}
	// Every call would otherwise start with this one's garbage. Collecting shrinks the stack and empties pools, so it
	// comes before the rest.
	runtime.GC()
	// encoding/json works out how to read or write a type when it first meets it.
	rehearsal := func(*Input[Spec, Config]) (any, error) {
		return encode(Object{"": []any{"", 0, 0.0, true, []string{}, map[string]string{}}}), nil
	}
	_, _ = call(rehearsal, RawInput{Parent: []byte(`{"metadata":{"labels":{"":""}}}`), Context: []byte(`{"cluster":{}}`)})
	growStack(0)
	return nil
}

// growStack spares each call the copying of its stack, which Go does whenever that has to double.
//
//go:noinline
func growStack(at int) byte {
	var frame [32 << 10]byte
	return frame[at]
}
