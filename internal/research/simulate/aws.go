package simulate

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	awsDefaultFields = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status"
	awsExtraFields   = " vpc-id subnet-id instance-id interface-type instance-tag interface-tag region" +
		" tcp-flags type pkt-srcaddr pkt-dstaddr pkt-src-aws-service pkt-dst-aws-service flow-direction"

	// awsInterval is the aggregation interval of every current instance type.
	awsInterval = time.Minute
	// awsMaxDelayIntervals bounds a record's delivery delay.
	awsMaxDelayIntervals = 6
)

// awsEncoder writes VPC flow logs: one record per interface, direction and interval in which a
// connection had packets. Each interface and direction has its own interval phase.
type awsEncoder struct {
	*Scenario
	OutputOptions
	writer            *bufio.Writer
	prefix            string // version and account ID
	packets           packetSchedule
	activeConnections []awsConn
	// intervalIndex is the index of the next interval to write.
	intervalIndex    int64
	translationCount uint64
	interfaces       []awsInterface // indexed by host.index
	attachments      [vpcCount]*host
	// undelivered is a ring buffer of the records of future deliveries.
	undelivered [awsMaxDelayIntervals]rowBuilder
}

type awsInterface struct {
	id string
	// extraFields holds the interface's optional fields, already formatted.
	extraFields string
	// nextIdleInterval is the index after the last interval in which it had a record.
	nextIdleInterval int64
}

type awsConn struct {
	conn
	end     time.Duration
	totals  [2]awsCounters
	gateway *host
	// translatedPort is the client's port after NAT.
	translatedPort uint16
}

// awsCounters holds what one side sent in one interval.
type awsCounters struct {
	trafficCounters
	flags flow.TCPFlags
}

// awsRecord is one direction of a connection, as observed at one interface.
type awsRecord struct {
	observer *host
	egress   bool
	// src and dst are the packet addresses. In the default fields, the interface's address replaces
	// one of them.
	src, dst                    ipv4
	sourcePort, destinationPort uint16
}

func newAWSEncoder(scenario *Scenario, writer *bufio.Writer, options OutputOptions) *awsEncoder {
	header := awsDefaultFields
	version := 2
	if options.FullFields {
		header += awsExtraFields
		version = 11
	}
	if options.IncludeLabels {
		header += " label"
	}
	fmt.Fprintln(writer, header)
	enc := &awsEncoder{
		Scenario: scenario, OutputOptions: options, writer: writer, interfaces: make([]awsInterface, len(scenario.hosts)+int(vpcCount)),
		attachments: scenario.newAttachments(),
		prefix:      fmt.Sprintf("%d %012d", version, scenario.id%1e12), translationCount: scenario.id >> 32,
	}
	for i := range enc.undelivered {
		enc.undelivered[i].separator = ' '
	}
	return enc
}

func (a *awsEncoder) addConnection(connection *conn) {
	a.packets.loadConnection(connection)
	active := awsConn{conn: *connection, end: a.packets.lastPacketTime, gateway: a.gatewayFor(connection)}
	for side := range active.totals {
		active.totals[side] = a.countTraffic(side, 0, infiniteTime)
	}
	if active.gateway != nil {
		a.translationCount++
		active.translatedPort = translatedPort(a.translationCount)
	}
	a.activeConnections = append(a.activeConnections, active)
}

// countTraffic sums the bursts of the loaded schedule that sender starts in [from, to).
func (a *awsEncoder) countTraffic(sender int, from, to time.Duration) (sentCounters awsCounters) {
	for i := range a.packets.activeTrains() {
		train := &a.packets.trains[i]
		if int(train.side) != sender {
			continue
		}
		if bursts := train.countBurstsBefore(to) - train.countBurstsBefore(from); bursts > 0 {
			sentCounters.add(train, bursts)
			// ACK is reported only as part of a SYN-ACK, and PSH never.
			sentCounters.flags |= train.flags & (flow.FIN | flow.SYN | flow.RST)
			if train.flags&flow.SYN != 0 {
				sentCounters.flags |= train.flags
			}
		}
	}
	return sentCounters
}

func (t *packetTrain) countBurstsBefore(limit time.Duration) int64 {
	switch {
	case limit <= t.start:
		return 0
	case limit > t.endTime() || t.burstCount == 1:
		return t.burstCount
	}
	return min(t.burstCount, 1+int64((limit-t.start-1)/t.interval))
}

// advanceTo writes every interval index that is complete at now. Intervals with index k start in
// minute k-1, so they have ended by the end of minute k.
func (a *awsEncoder) advanceTo(now time.Duration) {
	for ; time.Duration(a.intervalIndex+1)*awsInterval <= now; a.intervalIndex++ {
		minute := time.Duration(a.intervalIndex) * awsInterval
		if len(a.activeConnections) == 0 && minute > a.duration {
			for range awsMaxDelayIntervals {
				a.flushDelivery()
				a.intervalIndex++
			}
			return
		}
		retainedCount := 0
		for i := range a.activeConnections {
			connection := &a.activeConnections[i]
			a.writeConnectionRecords(connection)
			if connection.end >= minute {
				a.activeConnections[retainedCount] = *connection
				retainedCount++
			}
		}
		a.activeConnections = a.activeConnections[:retainedCount]
		a.writeNoDataRecord()
		a.flushDelivery()
	}
}

func (a *awsEncoder) flushDelivery() {
	delivery := &a.undelivered[a.intervalIndex%awsMaxDelayIntervals]
	_, _ = a.writer.Write(delivery.text)
	delivery.text = delivery.text[:0]
}

// writeConnectionRecords writes a connection's records for the current interval, at every
// interface on its path.
func (a *awsEncoder) writeConnectionRecords(connection *awsConn) {
	writeBothDirections := func(observer *host, egress bool, client ipv4, sourcePort uint16) {
		server, destinationPort := connection.server.addr, connection.destinationPort
		a.writeRecord(connection, fromClient, awsRecord{observer, egress, client, server, sourcePort, destinationPort})
		a.writeRecord(connection, fromServer, awsRecord{observer, !egress, server, client, destinationPort, sourcePort})
	}
	if instance := connection.client.host; instance != nil {
		writeBothDirections(instance, true, connection.client.addr, connection.sourcePort)
	}
	if instance := connection.server.host; instance != nil {
		writeBothDirections(instance, false, connection.client.addr, connection.sourcePort)
	}
	if from, to := a.findCrossing(&connection.conn); from != to {
		writeBothDirections(a.attachments[from], false, connection.client.addr, connection.sourcePort)
		writeBothDirections(a.attachments[to], true, connection.client.addr, connection.sourcePort)
	}
	if instance := connection.gateway; instance != nil {
		writeBothDirections(instance, false, connection.client.addr, connection.sourcePort)
		writeBothDirections(instance, true, instance.addr, connection.translatedPort)
	}
}

// intervalStart returns the start of the current interval for one direction of an interface.
func (a *awsEncoder) intervalStart(instance *host, egress bool) time.Duration {
	phase := instance.id & 0xffff
	if egress {
		phase += instance.id >> 16 % 20
	}
	return time.Duration(a.intervalIndex-1)*awsInterval + time.Duration(phase%60)*time.Second
}

func (a *awsEncoder) writeRecord(connection *awsConn, sender side, record awsRecord) {
	from := a.intervalStart(record.observer, record.egress)
	sentCounters := connection.totals[sender]
	if to := from + awsInterval; to <= connection.start || from > connection.end {
		return
	} else if from > connection.start || to <= connection.end {
		a.packets.loadConnection(&connection.conn)
		sentCounters = a.countTraffic(int(sender), from, to)
	}
	if sentCounters.packets == 0 {
		return
	}

	row := a.beginRecord(record.observer)
	if record.egress {
		row.appendFamilyAddress(record.observer.addr, connection.isIPv6)
		row.appendFamilyAddress(record.dst, connection.isIPv6)
	} else {
		row.appendFamilyAddress(record.src, connection.isIPv6)
		row.appendFamilyAddress(record.observer.addr, connection.isIPv6)
	}
	if connection.proto == flow.ICMP {
		record.sourcePort = 0
		record.destinationPort = 0
	}
	row.appendInt(int64(record.sourcePort))
	row.appendInt(int64(record.destinationPort))
	row.appendInt(int64(connection.wireProto()))
	row.appendInt(sentCounters.packets)
	row.appendInt(sentCounters.bytes)
	a.appendTimestamps(row, from)
	if connection.reply == replyFiltered && record.observer == connection.server.host {
		row.appendString("REJECT OK")
	} else {
		row.appendString("ACCEPT OK")
	}
	if a.FullFields {
		row.appendString(a.interfaces[record.observer.index].extraFields)
		row.appendInt(int64(sentCounters.flags))
		if connection.isIPv6 {
			row.appendString("IPv6")
		} else {
			row.appendString("IPv4")
		}
		row.appendFamilyAddress(record.src, connection.isIPv6)
		row.appendFamilyAddress(record.dst, connection.isIPv6)
		row.appendString(lookUpAWSService(record.src))
		row.appendString(lookUpAWSService(record.dst))
		if record.egress {
			row.appendString("egress")
		} else {
			row.appendString("ingress")
		}
	}
	if a.IncludeLabels {
		row.appendString(cmp.Or(string(connection.label), benignLabel))
	}
	row.endRow()
}

// writeNoDataRecord selects one interface, and writes NODATA for it if it was idle in the
// current interval.
func (a *awsEncoder) writeNoDataRecord() {
	instance := a.hosts[hash64(a.id+uint64(a.intervalIndex))%uint64(len(a.hosts))]
	from := a.intervalStart(instance, false)
	if !isInstance(instance.workload) || a.interfaces[instance.index].nextIdleInterval > a.intervalIndex || !instance.isRunning(from) ||
		from >= a.duration {
		return
	}
	row := a.beginRecord(instance)
	row.appendString("- - - - - - -")
	a.appendTimestamps(row, from)
	row.appendString("- NODATA")
	if a.FullFields {
		row.appendString(a.interfaces[instance.index].extraFields)
		row.appendString("- - - - - - -")
	}
	if a.IncludeLabels {
		row.appendString("-")
	}
	row.endRow()
}

// beginRecord starts a record in the delivery assigned to the interface's current interval.
func (a *awsEncoder) beginRecord(instance *host) *rowBuilder {
	networkInterface := &a.interfaces[instance.index]
	if networkInterface.id == "" {
		*networkInterface = a.describeInterface(instance)
	}
	networkInterface.nextIdleInterval = a.intervalIndex + 1
	row := &a.undelivered[hash64(instance.id+uint64(a.intervalIndex))%awsMaxDelayIntervals]
	row.appendString(a.prefix)
	row.appendString(networkInterface.id)
	return row
}

func (a *awsEncoder) appendTimestamps(row *rowBuilder, from time.Duration) {
	row.appendInt(a.start.Unix() + int64(max(0, from)/time.Second))
	row.appendInt(a.start.Unix() + int64((from+awsInterval)/time.Second))
}

func (a *awsEncoder) describeInterface(owner *host) awsInterface {
	service := owner.workload
	instance := "-"
	instanceTag := "-"
	if isInstance(service) {
		instance = formatAWSID("i", owner.id+1)
		instanceTag = service.name
	}
	vpc := a.locateVPC(owner.endpoint())
	if index := slices.Index(a.attachments[:], owner); index >= 0 {
		vpc = vpcIndex(index)
	}
	return awsInterface{
		id: formatAWSID("eni", owner.id),
		extraFields: fmt.Sprintf("%s %s %s %s %s %s us-east-1",
			formatAWSID("vpc", a.id+uint64(vpc)), formatAWSID("subnet", a.id+1+uint64(service.tier)),
			instance, cmp.Or(service.managedInterfaceType, "-"), instanceTag, service.name),
	}
}

// formatAWSID returns a resource ID with 17 hexadecimal digits.
func formatAWSID(kind string, from uint64) string {
	return kind + "-0" + strconv.FormatUint(hash64(from)|1<<60, 16)
}

func lookUpAWSService(addr ipv4) string {
	if addr.isS3() {
		return "S3"
	}
	return "-"
}
