package simulate

import (
	"bufio"
	"strconv"
	"time"
)

// rowBuilder builds a row of text. Each append method adds a cell and the separator.
type rowBuilder struct {
	text      []byte
	separator byte
}

func (b *rowBuilder) appendString(text string) { b.text = append(append(b.text, text...), b.separator) }

func (b *rowBuilder) appendInt(value int64) {
	b.text = append(appendNumber(b.text, value), b.separator)
}

func (b *rowBuilder) appendAddress(address ipv4) {
	b.text = append(appendAddress(b.text, address), b.separator)
}

func (b *rowBuilder) appendFamilyAddress(address ipv4, isIPv6 bool) {
	if isIPv6 {
		b.text = append(address.toFamilyAddr(true).AppendTo(b.text), b.separator)
		return
	}
	b.appendAddress(address)
}

// appendMillionths appends value/1e6 with six decimal places.
func (b *rowBuilder) appendMillionths(value int64) {
	b.text = strconv.AppendInt(b.text, value/1e6, 10)
	decimalPointIndex := len(b.text)
	b.text = strconv.AppendInt(b.text, 1e6+value%1e6, 10)
	b.text[decimalPointIndex] = '.' // overwrites the leading 1, which preserved the leading zeros
	b.text = append(b.text, b.separator)
}

// endRow replaces the last separator with a newline.
func (b *rowBuilder) endRow() { b.text[len(b.text)-1] = '\n' }

// pendingRows buffers each connection's row until the connection has ended.
type pendingRows struct {
	writer *bufio.Writer
	row    rowBuilder
	queue  eventQueue[[]byte]
}

// enqueueRow queues the current row for output at endTime, and starts a new row.
func (p *pendingRows) enqueueRow(endTime time.Duration) {
	p.row.endRow()
	text := p.queue.push(endTime)
	*text, p.row.text = p.row.text, (*text)[:0]
}

func (p *pendingRows) advanceTo(now time.Duration) {
	for ; p.queue.hasEventBefore(now); p.queue.pop() {
		_, text := p.queue.peek()
		_, _ = p.writer.Write(*text)
	}
}

// appendNumber is strconv.AppendInt with a fast path for values below 1000.
func appendNumber(text []byte, value int64) []byte {
	switch unsigned := uint64(value); {
	case unsigned < 10:
		return append(text, '0'+byte(unsigned))
	case unsigned < 100:
		return append(text, '0'+byte(unsigned/10), '0'+byte(unsigned%10))
	case unsigned < 1000:
		return append(text, '0'+byte(unsigned/100), '0'+byte(unsigned/10%10), '0'+byte(unsigned%10))
	}
	return strconv.AppendInt(text, value, 10)
}

func appendAddress(text []byte, address ipv4) []byte {
	for shift := 24; shift > 0; shift -= 8 {
		text = append(appendNumber(text, int64(address>>shift&0xff)), '.')
	}
	return appendNumber(text, int64(address&0xff))
}

// toUnixMicros converts an offset from the scenario's start to Unix microseconds.
func (s *Scenario) toUnixMicros(offset time.Duration) int64 {
	return s.start.UnixMicro() + offset.Microseconds()
}
