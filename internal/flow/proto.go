package flow

import (
	"strconv"
	"strings"
)

// Proto is an IP protocol number.
type Proto uint8

// The protocols that flowsieve treats specially.
const (
	ICMP   Proto = 1
	TCP    Proto = 6
	UDP    Proto = 17
	GRE    Proto = 47
	ICMPv6 Proto = 58
	SCTP   Proto = 132
)

// Ports below FirstRegisteredPort belong to well-known services. Most systems assign ports from
// FirstEphemeralPort upward to clients.
const (
	FirstRegisteredPort = 1024
	FirstEphemeralPort  = 32768
)

var protoNames = [256]string{
	ICMP: "icmp", 2: "igmp", 4: "ipip", TCP: "tcp", UDP: "udp", 41: "ipv6", 46: "rsvp", GRE: "gre", 50: "esp",
	51: "ah", ICMPv6: "icmp6", 88: "eigrp", 89: "ospf", 103: "pim", 112: "vrrp", 115: "l2tp", SCTP: "sctp",
}

// protoAliases holds names that are parsed but never written: IANA keywords of protocols in
// current use, and tool-specific spellings.
var protoAliases = map[string]Proto{
	"hopopt": 0, "icmpv4": ICMP, "ggp": 3, "ipv4": 4, "ipencap": 4, "ip-in-ip": 4, "egp": 8, "igp": 9, "dccp": 33,
	"ipv6-route": 43, "ipv6-frag": 44, "ipv6-icmp": ICMPv6, "icmpv6": ICMPv6, "ipv6-nonxt": 59, "ipv6-opts": 60,
	"ospfigp": 89, "etherip": 97, "encap": 98, "ipcomp": 108, "carp": 112, "pgm": 113, "udplite": 136, "mpls-in-ip": 137,
}

// String returns the protocol's name, or its number if it has no common one.
func (p Proto) String() string {
	if name := protoNames[p]; name != "" {
		return name
	}
	return strconv.Itoa(int(p))
}

// HasPorts reports whether the protocol's endpoints have port numbers.
func (p Proto) HasPorts() bool { return p == TCP || p == UDP || p == SCTP }

// IsICMP reports whether the protocol is ICMP for IPv4 or IPv6.
func (p Proto) IsICMP() bool { return p == ICMP || p == ICMPv6 }

// IsICMPError reports whether icmpType is an error message of the protocol (RFC 1122, section
// 3.2.2, and RFC 4443, section 2.1).
func (p Proto) IsICMPError(icmpType uint8) bool {
	const unreachable, sourceQuench, redirect, timeExceeded, parameterProblem = 3, 4, 5, 11, 12
	const firstInformationalV6 = 128
	switch icmpType {
	case 0:
		return false
	case unreachable, sourceQuench, redirect, timeExceeded, parameterProblem:
		return p.IsICMP()
	}
	return p == ICMPv6 && icmpType < firstInformationalV6
}

// ParseProto parses a protocol number or a case-insensitive protocol name.
func ParseProto(text string) (Proto, bool) {
	switch text {
	case "tcp", "6":
		return TCP, true
	case "udp", "17":
		return UDP, true
	case "":
		return 0, false
	}
	if number, err := strconv.ParseUint(text, 10, 8); err == nil {
		return Proto(number), true
	}
	if number, ok := protoAliases[strings.ToLower(text)]; ok {
		return number, true
	}
	for number, name := range &protoNames {
		if strings.EqualFold(text, name) {
			return Proto(number), true
		}
	}
	return 0, false
}
