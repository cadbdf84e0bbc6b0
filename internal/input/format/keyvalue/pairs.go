package keyvalue

import (
	"bytes"
)

// separators lists the bytes that may separate two pairs.
const separators = " \t,;|"

// prefixTimeKey is the key of the timestamp in a line's syslog header.
var prefixTimeKey = []byte("syslog_time")

func newCharset(chars string) (charset [256]bool) {
	for _, char := range []byte(chars) {
		charset[char] = true
	}
	return charset
}

var (
	isSeparator = newCharset(separators)
	isKeyChar   = newCharset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-@")
)

// scanPairs calls visit with each pair of line, in order. Text before the first pair is a syslog or
// CEF header, whose timestamp is passed as a pair if it has a year. value excludes any quotes. The
// result is false if a quote is not closed.
func scanPairs(line []byte, visit func(key, value []byte)) bool {
	start, equals := findKey(line, 0, true)
	if timestamp := findPrefixTime(line[:start]); timestamp != nil && start < len(line) {
		visit(prefixTimeKey, timestamp)
	}
	for start < len(line) {
		key := line[start:equals]
		rest := line[equals+1:]
		if len(rest) > 0 && (rest[0] == '"' || rest[0] == '\'') {
			length := measureQuoted(rest)
			if length < 0 {
				return false
			}
			visit(key, rest[1:length-1])
			start, equals = findKey(line, equals+1+length, false)
			continue
		}
		valueStart := equals + 1
		start, equals = findKey(line, valueStart, false)
		visit(key, trimValue(line[valueStart:start]))
	}
	return true
}

// findKey returns the offsets of the first key at or after offset, and of its equals sign. Unless
// isFirst is set, the key must follow a separator. start is len(line) if there is no key.
func findKey(line []byte, offset int, isFirst bool) (start, equals int) {
	for equals = offset; equals < len(line); equals++ {
		if line[equals] != '=' {
			continue
		}
		start = equals
		for start > offset && isKeyChar[line[start-1]] {
			start--
		}
		if start < equals && (isFirst || isSeparator[line[start-1]]) {
			return start, equals
		}
	}
	return len(line), len(line)
}

// measureQuoted returns the length of the quoted prefix of text including both quotes, or -1.
func measureQuoted(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0]:
			return i + 1
		}
	}
	return -1
}

// trimValue removes the separators after an unquoted value. The value may contain spaces, but words
// after a number or an IPv4 address are flags without values, as in netfilter's logs.
func trimValue(value []byte) []byte {
	for len(value) > 0 && isSeparator[value[len(value)-1]] {
		value = value[:len(value)-1]
	}
	for i, char := range value {
		if char == ' ' && i > 0 {
			return value[:i]
		}
		if char-'0' > 9 && char != '.' {
			break
		}
	}
	return value
}

// findPrefixTime returns the RFC 3339 timestamp among the first words of a syslog header, or nil.
func findPrefixTime(prefix []byte) []byte {
	for range 2 { // RFC 5424 starts with a priority and a version
		word, rest, _ := bytes.Cut(prefix, []byte{' '})
		word = word[bytes.IndexByte(word, '>')+1:]
		if len(word) >= len("2006-01-02T15:04:05") && word[4] == '-' && word[10] == 'T' {
			return word
		}
		prefix = rest
	}
	return nil
}
