package simulate

import (
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	kB = 1000
	mB = 1000 * kB
	gB = 1000 * mB
)

// trafficProfile describes an application protocol. Its sizes and times are medians.
type trafficProfile struct {
	proto flow.Proto
	// port is 0 to use the service port of the server's workload.
	port    uint16
	service string // Zeek's service name
	// setupExchange is the key exchange or login. dataExchange is a request and its response.
	setupExchange, dataExchange exchange
	exchangeCount               int64
	interval, serverDelay       time.Duration
	// sigma is the standard deviation of the logarithm of the response size. The request size,
	// exchangeCount and interval use sigma/2.
	sigma float64
}

var (
	tlsHandshake = exchange{640, 4300}
	sshHandshake = exchange{1900, 2100}
)

var (
	dnsProfile = trafficProfile{
		proto:         flow.UDP,
		port:          53,
		service:       "dns",
		dataExchange:  exchange{42, 110},
		exchangeCount: 1,
		serverDelay:   300 * time.Microsecond,
		sigma:         0.3,
	}
	ntpProfile  = trafficProfile{proto: flow.UDP, port: 123, service: "ntp", dataExchange: exchange{48, 48}, exchangeCount: 1}
	pingProfile = trafficProfile{proto: flow.ICMP, dataExchange: exchange{56, 56}, exchangeCount: 1, interval: time.Second}
	// tunnelProfile is a WireGuard session.
	tunnelProfile = trafficProfile{
		proto:         flow.UDP,
		port:          51820,
		dataExchange:  exchange{900, 5 * kB},
		exchangeCount: 200,
		interval:      15 * time.Second,
		sigma:         0.8,
	}

	httpsProfile = trafficProfile{
		proto:         flow.TCP,
		port:          443,
		service:       "ssl",
		setupExchange: tlsHandshake,
		dataExchange:  exchange{750, 5 * kB},
		exchangeCount: 2,
		interval:      1500 * time.Millisecond,
		serverDelay:   40 * time.Millisecond,
		sigma:         1.4,
	}
	apiCallProfile = trafficProfile{
		proto:         flow.TCP,
		port:          443,
		service:       "ssl",
		setupExchange: tlsHandshake,
		dataExchange:  exchange{900, 1500},
		exchangeCount: 1,
		serverDelay:   90 * time.Millisecond,
		sigma:         0.9,
	}
	heartbeatProfile = trafficProfile{
		proto:         flow.TCP,
		port:          443,
		service:       "ssl",
		setupExchange: tlsHandshake,
		dataExchange:  exchange{2200, 320},
		exchangeCount: 1,
		serverDelay:   25 * time.Millisecond,
		sigma:         0.15,
	}
	pushFeedProfile = trafficProfile{
		proto:         flow.TCP,
		port:          443,
		service:       "ssl",
		setupExchange: tlsHandshake,
		dataExchange:  exchange{90, 180},
		exchangeCount: 30,
		interval:      45 * time.Second,
		sigma:         0.8,
	}
	updateProfile = trafficProfile{
		proto:         flow.TCP,
		port:          80,
		service:       "http",
		dataExchange:  exchange{210, 900},
		exchangeCount: 3,
		serverDelay:   10 * time.Millisecond,
		sigma:         1.2,
	}
	smtpProfile = trafficProfile{
		proto:         flow.TCP,
		port:          25,
		service:       "smtp",
		setupExchange: exchange{160, 420},
		dataExchange:  exchange{14 * kB, 90},
		exchangeCount: 1,
		serverDelay:   200 * time.Millisecond,
		sigma:         1.2,
	}

	requestProfile = trafficProfile{
		proto:         flow.TCP,
		service:       "http",
		dataExchange:  exchange{620, 2500},
		exchangeCount: 1,
		interval:      200 * time.Millisecond,
		serverDelay:   20 * time.Millisecond,
		sigma:         1.2,
	}
	healthCheckProfile = trafficProfile{
		proto:         flow.TCP,
		service:       "http",
		dataExchange:  exchange{128, 215},
		exchangeCount: 1,
		serverDelay:   time.Millisecond,
	}
	scrapeProfile = trafficProfile{
		proto:         flow.TCP,
		port:          9100,
		service:       "http",
		dataExchange:  exchange{260, 7 * kB},
		exchangeCount: 1,
		serverDelay:   35 * time.Millisecond,
		sigma:         0.1,
	}
	queryProfile = trafficProfile{
		proto:         flow.TCP,
		setupExchange: exchange{310, 560},
		dataExchange:  exchange{240, 900},
		exchangeCount: 2,
		serverDelay:   3 * time.Millisecond,
		sigma:         1.1,
	}
	pooledProfile = trafficProfile{
		proto:         flow.TCP,
		setupExchange: exchange{310, 560},
		dataExchange:  exchange{1200, 5 * kB},
		interval:      3 * time.Minute,
		serverDelay:   4 * time.Millisecond,
		sigma:         1,
	}
	replicationProfile = trafficProfile{
		proto:         flow.TCP,
		setupExchange: exchange{310, 560},
		dataExchange:  exchange{300, 400 * kB},
		interval:      time.Minute,
		sigma:         0.8,
	}
	logStreamProfile = trafficProfile{
		proto:         flow.TCP,
		port:          5044,
		service:       "ssl",
		setupExchange: tlsHandshake,
		dataExchange:  exchange{9 * kB, 60},
		interval:      4 * time.Minute,
		serverDelay:   2 * time.Millisecond,
		sigma:         0.8,
	}

	sshProfile = trafficProfile{
		proto:         flow.TCP,
		port:          22,
		service:       "ssh",
		setupExchange: sshHandshake,
		dataExchange:  exchange{350, 2200},
		exchangeCount: 40,
		interval:      9 * time.Second,
		serverDelay:   15 * time.Millisecond,
		sigma:         1.3,
	}
	sshTaskProfile = trafficProfile{
		proto:         flow.TCP,
		port:          22,
		service:       "ssh",
		setupExchange: sshHandshake,
		dataExchange:  exchange{7 * kB, 900},
		exchangeCount: 5,
		interval:      1500 * time.Millisecond,
		serverDelay:   300 * time.Millisecond,
		sigma:         0.6,
	}
	sshLoginProfile = trafficProfile{
		proto:         flow.TCP,
		port:          22,
		service:       "ssh",
		setupExchange: exchange{1250, 1750},
		dataExchange:  exchange{96, 52},
		exchangeCount: 2,
		serverDelay:   1800 * time.Millisecond,
		sigma:         0.08,
	}
	rdpProfile = trafficProfile{
		proto:         flow.TCP,
		port:          3389,
		service:       "ssl",
		setupExchange: exchange{2300, 2900},
		dataExchange:  exchange{2500, 40 * kB},
		exchangeCount: 70,
		interval:      12 * time.Second,
		sigma:         1,
	}
	smbProfile = trafficProfile{
		proto:         flow.TCP,
		port:          445,
		service:       "smb",
		setupExchange: exchange{3400, 900},
		dataExchange:  exchange{700, 2500},
		exchangeCount: 4,
		interval:      2 * time.Second,
		serverDelay:   time.Millisecond,
		sigma:         1,
	}
	kerberosProfile = trafficProfile{
		proto:         flow.TCP,
		port:          88,
		service:       "krb_tcp",
		dataExchange:  exchange{1500, 1600},
		exchangeCount: 1,
		serverDelay:   2 * time.Millisecond,
		sigma:         0.1,
	}

	// probeProfile opens a connection and sends no payload.
	probeProfile = trafficProfile{proto: flow.TCP}
)

// maxExchangeInterval is below the idle timeouts after which sensors split a connection. Zeek's
// are five minutes for TCP and one minute otherwise.
func maxExchangeInterval(proto flow.Proto) time.Duration {
	if proto == flow.TCP {
		return 280 * time.Second
	}
	return 50 * time.Second
}

// buildConnection builds a connection for the caller to modify and send. The result is valid until the next
// call.
func (g *actorGroup) buildConnection(timestamp time.Duration, client, server endpoint, profile *trafficProfile) *conn {
	random := g.randomSource
	g.scratchConn = conn{
		start:           timestamp,
		client:          client,
		server:          server,
		destinationPort: profile.port,
		proto:           profile.proto,
		service:         profile.service,
		synCount:        1,
		setupExchange:   profile.setupExchange,
		exchangeCount:   profile.exchangeCount,
		interval:        profile.interval,
		serverDelay:     random.sampleLogNormal(profile.serverDelay, 0.5),
		dataExchange: exchange{
			random.sampleLogNormal(profile.dataExchange.requestBytes, profile.sigma/2),
			random.sampleLogNormal(profile.dataExchange.responseBytes, profile.sigma),
		},
	}
	connection := &g.scratchConn
	if profile.exchangeCount > 1 {
		connection.exchangeCount = random.sampleLogNormal(profile.exchangeCount, profile.sigma/2)
	}
	if profile.exchangeCount != 1 {
		connection.interval = min(random.sampleLogNormal(profile.interval, profile.sigma/2), maxExchangeInterval(profile.proto))
	}
	if connection.destinationPort == 0 && profile.proto == flow.TCP && server.host != nil {
		connection.destinationPort = server.host.workload.port
	}
	// Properties of the path and the software are constant for a pair of hosts.
	path := hash64(uint64(client.addr)<<32 | uint64(server.addr))
	if profile.setupExchange.responseBytes > 0 {
		connection.setupExchange.requestBytes += int64(hash64(uint64(client.addr)) % 200)
		connection.setupExchange.responseBytes += int64(hash64(uint64(server.addr)) % uint64(profile.setupExchange.responseBytes/4))
	}
	switch {
	case server.addr.isS3():
		connection.rtt = time.Duration(1000+path%2000) * time.Microsecond
		connection.bytesPerSecond = random.sampleUniform[int64](20*mB, 90*mB)
	case client.isExternal() || server.isExternal():
		connection.rtt = time.Duration(4+path%140) * time.Millisecond
		connection.bytesPerSecond = random.sampleUniform[int64](1*mB, 25*mB)
	default:
		connection.rtt = time.Duration(150+path%1200) * time.Microsecond
		connection.bytesPerSecond = random.sampleUniform[int64](60*mB, 400*mB)
	}
	connection.rtt = random.applyJitter(connection.rtt, 0.15)
	switch closePercentile := random.IntN(100); {
	case closePercentile < 6:
		connection.closeMode = closeByReset
	case closePercentile < 30:
		connection.closeMode = closeByServer
	}
	return connection
}

// withDuration sets exchangeCount so that the connection lasts about duration.
func (c *conn) withDuration(duration time.Duration) *conn {
	c.exchangeCount = 1 + int64(duration/c.interval)
	return c
}

// withBulkTransfer makes the connection transfer size bytes, in exchanges of up to 8 MB.
func (c *conn) withBulkTransfer(from side, size int64) *conn {
	c.exchangeCount = 1 + size/(8*mB)
	c.dataExchange = exchange{max(1, size/c.exchangeCount), 400}
	c.interval = 0
	if from == fromServer {
		c.dataExchange.requestBytes, c.dataExchange.responseBytes = c.dataExchange.responseBytes, c.dataExchange.requestBytes
	}
	return c
}

// withFailure makes the connection fail with reply. The client retransmits its SYN, as an
// ordinary program would.
func (c *conn) withFailure(reply replyKind) *conn {
	c.reply = reply
	c.synCount = 3
	return c
}

// asProbe makes the connection a scanner's single SYN to port. The reply is closedReply unless
// the server listens there.
func (c *conn) asProbe(port uint16, closedPortReply replyKind) *conn {
	c.destinationPort = port
	c.isRawSYN = true
	c.closeMode = closeByReset
	c.reply = closedPortReply
	switch instance := c.server.host; {
	case instance == nil && !c.server.isExternal(), instance != nil && instance.workload.managedInterfaceType == "nat_gateway":
		c.reply = replyNone
	case instance != nil && instance.workload.listensOn(port):
		c.reply = replyHalfOpen
	}
	return c
}
