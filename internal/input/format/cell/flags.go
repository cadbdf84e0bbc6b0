package cell

import "github.com/flowsieve/flowsieve/internal/flow"

var flagLetters = [256]flow.TCPFlags{
	'F': flow.FIN, 'S': flow.SYN, 'R': flow.RST, 'P': flow.PSH, 'A': flow.ACK, 'U': flow.URG, 'E': flow.ECE, 'C': flow.CWR,
}

// ParseTCPFlags parses TCP flags written as initials, such as "SPA" or "...AP.S.", or as a
// number.
func ParseTCPFlags(text []byte) (flags flow.TCPFlags) {
	if len(text) > 0 && text[0]-'0' <= 9 {
		number, _ := Notation(0).ParseCount(text)
		return flow.TCPFlags(number)
	}
	for _, letter := range text {
		flags |= flagLetters[letter]
	}
	return flags
}
