package main

import "github.com/mmcloughlin/avo/operand"

// emitPrefetch emits the routine that prefetches every cache line of a slice.
func (a *x86Assembler) emitPrefetch() {
	line := a.copyToRegister(a.field("prefetchArgs_data"))
	end := a.loadByteSize(a.field("prefetchArgs_data").Offset(lengthOffset))
	a.ADDQ(line, end)
	a.ANDQ(operand.I8(-cacheLineSize), line)
	loop := a.newLabel("loop")
	a.emitLabel(loop)
	a.PREFETCHT0(operand.Mem{Base: line})
	a.ADDQ(operand.I8(cacheLineSize), line)
	a.CMPQ(line, end)
	a.JCS(loop)
}
