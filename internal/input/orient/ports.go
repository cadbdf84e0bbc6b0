package orient

import (
	"slices"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// PortRank orders ports by increasing likelihood of being a server's.
type PortRank uint8

// The port ranks.
const (
	Ephemeral PortRank = iota
	Registered
	CommonService
	WellKnown
)

// commonServicePorts lists, sorted, the service ports above 1023. They overlap the range from
// which NAT gateways and load balancers select client ports.
var commonServicePorts = []uint16{
	1080, 1194, 1433, 1521, 1883, 1900, 2049, 2181, 2222, 2323, 2375, 2376, 2379, 2380, 3000, 3128, 3306, 3389,
	4222, 4317, 4318, 4500, 4789, 5000, 5060, 5222, 5353, 5432, 5601, 5671, 5672, 5900, 5985, 5986, 6081, 6379,
	6443, 6667, 8000, 8008, 8080, 8081, 8200, 8443, 8500, 8883, 8888, 9000, 9042, 9090, 9092, 9093, 9094, 9100,
	9200, 9300, 10250, 11211, 27017, 41641, 50051, 51820,
}

var portRanks = func() (ranks [1 << 16]PortRank) {
	copy(ranks[:], slices.Repeat([]PortRank{Registered}, flow.FirstEphemeralPort))
	copy(ranks[:], slices.Repeat([]PortRank{WellKnown}, flow.FirstRegisteredPort))
	for _, port := range commonServicePorts {
		ranks[port] = CommonService
	}
	return ranks
}()

// RankPort returns the rank of port.
func RankPort(port uint16) PortRank { return portRanks[port] }

// RankPorts returns the ranks of the two ports of a connection. An NFS client binds a reserved port,
// which is then not ranked as a service port.
func RankPorts(first, second uint16) (firstRank, secondRank PortRank) {
	return rankPortWithPeer(first, second), rankPortWithPeer(second, first)
}

func rankPortWithPeer(port, peerPort uint16) PortRank {
	const nfsPort = 2049
	const minReservedPort = 665 // Linux's default for sunrpc.min_resvport
	if peerPort == nfsPort && port >= minReservedPort && port < flow.FirstRegisteredPort {
		return Registered
	}
	return RankPort(port)
}

// IsService reports whether clients rarely use a port of this rank.
func (r PortRank) IsService() bool { return r >= CommonService }

// IsSenderServer reports whether the ports show that the first observed sender of an exchange
// without a handshake is its server. TCP was then observed midstream, so the order of packets
// means nothing. In other protocols the first sender is usually the client, and only a well-known
// port overrides that.
func IsSenderServer(proto flow.Proto, senderPort, receiverPort uint16) bool {
	senderRank, receiverRank := RankPorts(senderPort, receiverPort)
	return senderRank > receiverRank && (proto == flow.TCP || senderRank == WellKnown)
}
