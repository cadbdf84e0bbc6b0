package behavior

import "github.com/flowsieve/flowsieve/internal/detect/summary"

// Role is a set of properties of a well-known port.
type Role uint16

const (
	// Login services require a password.
	Login Role = 1 << iota
	// Interactive services are used by people, so few programs log in repeatedly.
	Interactive
	// Admin services run commands on their host.
	Admin
	// Web services speak HTTP.
	Web
	// Common services are widely used across the internet.
	Common
	// Polled services are queried on a timer by every host, at any of many servers.
	Polled
	// Pooled services have clients that contact hundreds of servers.
	Pooled
	// OneWay services receive UDP and never reply.
	OneWay
	// Media services relay calls, whose uploads are video.
	Media
	// RemoteAccess services admit remote users to the network.
	RemoteAccess
	// Proxy services relay web requests, so their server is not the destination.
	Proxy
	// Mail services accept messages for delivery.
	Mail
	// Mining ports are the conventional ones of cryptocurrency pools.
	Mining
	// Sensitive services hold data or control a cluster, often without a password.
	Sensitive
)

// knownProtocols lists the ports that affect detection. Baseline keys depend on
// the first port of each Admin protocol.
var knownProtocols = []struct {
	name  string
	roles Role
	ports []uint16
}{
	{"SSH", Login | Interactive | Admin | Common, []uint16{22, 2222}},
	{"Telnet", Login | Interactive | Admin, []uint16{23, 2323}},
	{"RDP", Login | Interactive | Admin, []uint16{3389}},
	{"VNC", Login | Interactive | Admin, []uint16{5900, 5901}},
	{"FTP", Login | Interactive, []uint16{21}},
	{"SMB", Login | Admin, []uint16{445, 139}},
	{"WinRM", Login | Admin, []uint16{5985, 5986}},
	{"Windows RPC", Admin, []uint16{135}},
	{"MySQL", Login | Common, []uint16{3306}},
	{"PostgreSQL", Login | Common, []uint16{5432}},
	{"SQL Server", Login | Common, []uint16{1433}},
	{"Oracle", Login | Common, []uint16{1521}},
	{"MongoDB", Login | Common, []uint16{27017}},
	{"Redis", Login | Common, []uint16{6379}},
	{"LDAP", Login | Common, []uint16{389, 636}},
	{"POP3", Login | Common, []uint16{110, 995}},
	{"IMAP", Login | Common, []uint16{143, 993}},
	{"mail submission", Login | Common | Mail, []uint16{465, 587}},
	{"SMTP", Common | Pooled | Mail, []uint16{25}},
	{"HTTP", Web | Common | Pooled, []uint16{80}},
	{"HTTPS", Web | Common | Pooled, []uint16{443}},
	{"", Web, []uint16{8000, 8080, 8443, 8888}},
	{"proxy", Proxy, []uint16{1080, 3128, 8118}},
	{"", Mining, []uint16{3333, 3334, 4444, 5555, 7777, 9999, 14433, 14444, 45560, 45700}},
	{"Elasticsearch", Common | Sensitive, []uint16{9200, 9243}},
	{"Memcached", Sensitive, []uint16{11211}},
	{"Cassandra", Common | Sensitive, []uint16{9042, 9142}},
	{"Redshift", Common | Sensitive, []uint16{5439}},
	{"NFS", Sensitive, []uint16{2049}},
	{"Docker", Sensitive, []uint16{2375, 2376}},
	{"etcd", Sensitive, []uint16{2379}},
	{"Kubernetes", Sensitive, []uint16{6443, 10250}},
	{"Vault", Sensitive, []uint16{8200}},
	{"DHCP", Polled, []uint16{67, 68, 546, 547}},
	{"NetBIOS", Polled, []uint16{137, 138}},
	{"SNMP", Polled, []uint16{161}},
	{"device discovery", Polled, []uint16{1900, 3702, 5353, 5355, 5357, 7680}},
	{"DNS", Common | Polled | Pooled, []uint16{53, 853}},
	{"NTP", Common | Polled | Pooled, []uint16{123}},
	{"MQTT", Common, []uint16{1883, 8883}},
	{"AMQP", Common, []uint16{5671, 5672}},
	{"Kafka", Common, []uint16{9092, 9093}},
	{"XMPP and push messaging", Common, []uint16{5222, 5223, 5228}},
	{"VPN", Common | RemoteAccess, []uint16{500, 1194, 4500, 41641, 51820}},
	{"SIP", Common, []uint16{5060, 5061}},
	{"STUN", Common | Media, []uint16{3478, 3479, 3480, 3481, 19302}},
	{"syslog", Common | OneWay, []uint16{514, 6514}},
	{"flow export", OneWay, []uint16{2055, 4739, 6343, 9995}},
	{"metrics", Common | OneWay, []uint16{4317, 4318, 8125, 12201}},
	{"overlay network", OneWay, []uint16{4789, 6081, 8472}},
}

// protocolIndexes maps a port to its index in knownProtocols plus one, or to 0.
var protocolIndexes = func() (indexes [1 << 16]uint8) {
	for i, protocol := range knownProtocols {
		for _, port := range protocol.ports {
			indexes[port] = uint8(i + 1)
		}
	}
	return indexes
}()

// HasRole reports whether service has any of roles.
func HasRole(service summary.Service, roles Role) bool {
	index := protocolIndexes[service.Port]
	return index != 0 && !service.UnmatchedReply && knownProtocols[index-1].roles&roles != 0
}

// LookupProtocolName returns the name of the protocol on port, or "".
func LookupProtocolName(port uint16) string {
	index := protocolIndexes[port]
	if index == 0 {
		return ""
	}
	return knownProtocols[index-1].name
}

// CanonicalizePort maps all the ports of a known protocol to its first one.
func CanonicalizePort(port uint16) uint16 {
	index := protocolIndexes[port]
	if index == 0 {
		return port
	}
	return knownProtocols[index-1].ports[0]
}
