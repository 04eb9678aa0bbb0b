package operon

import (
	"encoding/binary"
	"runtime/debug"
	"unsafe"
)

// This file reads and writes values as the component model's canonical ABI lays them out. Every type of the contract
// that holds a string, a list or a u32 is aligned to 4 bytes.

// blocks are the memory that the host has an address of. The instance ends with the call, so none is ever freed.
var blocks = map[uint32][]byte{}

func init() {
	// Most calls end before they need the collector. This leaves half of the host's default limit free.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(64 << 20)
}

//go:wasmexport cabi_realloc
func reallocate(old, _, _, size uint32) uint32 {
	block := allocate(int(size))
	copy(block, blocks[old])
	return share(block)
}

func allocate(size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(make([]uint32, size/4+1)))), size)
}

func share(block []byte) uint32 {
	address := uint32(uintptr(unsafe.Pointer(unsafe.SliceData(block))))
	blocks[address] = block
	return address
}

// span is a string or a list that the host has written.
type span struct{ address, length uint32 }

func (text span) bytes() []byte { return blocks[text.address][:text.length] }

// spans reads a list whose items are each so many strings or lists.
func (list span) spans(perItem uint32) []span {
	all, block := make([]span, list.length*perItem), blocks[list.address]
	for at := range all {
		all[at] = span{binary.LittleEndian.Uint32(block[at*8:]), binary.LittleEndian.Uint32(block[at*8+4:])}
	}
	return all
}

type writer struct{ bytes []byte }

func (w *writer) align() {
	w.bytes = append(w.bytes, make([]byte, -len(w.bytes)&3)...)
}

func (w *writer) number(value uint32) {
	w.align()
	w.bytes = binary.LittleEndian.AppendUint32(w.bytes, value)
}

func (w *writer) flags(values ...bool) {
	for _, value := range values {
		w.bytes = append(w.bytes, 0)
		if value {
			w.bytes[len(w.bytes)-1] = 1
		}
	}
}

// tag starts a variant of two cases: an option, a result, or one of the contract's own.
func (w *writer) tag(isSecond bool) {
	w.align()
	w.flags(isSecond)
}

func (w *writer) texts(values ...string) {
	for _, value := range values {
		w.number(share(unsafe.Slice(unsafe.StringData(value), len(value))))
		w.number(uint32(len(value)))
	}
}

func (w *writer) text(value string) { w.texts(value) }

// optionalText writes none for the empty string.
func (w *writer) optionalText(value string) {
	w.tag(value != "")
	w.texts(value)
}

// optionalNumber writes none for zero.
func (w *writer) optionalNumber(value uint32) {
	w.tag(value != 0)
	w.number(value)
}

func (w *writer) address() uint32 {
	block := allocate(len(w.bytes))
	copy(block, w.bytes)
	return share(block)
}

func list[T any](w *writer, items []T, write func(*writer, T)) {
	var inner writer
	for _, item := range items {
		write(&inner, item)
		inner.align()
	}
	w.number(inner.address())
	w.number(uint32(len(items)))
}
