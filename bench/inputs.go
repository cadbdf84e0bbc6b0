package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// inputGenerator writes an input of the given size to path. It may call run to execute
// flowsieve.
type inputGenerator func(run func(args ...string) error, path string, size int) error

func newSimulatedInput(format string, additional ...string) inputGenerator {
	return func(run func(...string) error, path string, size int) error {
		return run(append([]string{"simulate", "--format", format, "--labels=false", "--flows", fmt.Sprint(size), "-o", path}, additional...)...)
	}
}

// writeParquetInput writes simulated flows in the format of the flows command.
func writeParquetInput(run func(...string) error, path string, size int) error {
	logPath := path + ".log"
	defer os.Remove(logPath)
	if err := newSimulatedInput("zeek")(run, logPath, size); err != nil {
		return err
	}
	return run("flows", logPath, "--format", "parquet", "-o", path)
}

// writeNamedInput writes a Zeek log of a day in which a DNS query precedes each connection. One name in ten is new.
func writeNamedInput(_ func(...string) error, path string, size int) error {
	const connRecord = `{"_path":"conn","ts":%d,"id.orig_h":"%s","id.orig_p":%d,"id.resp_h":"%s","id.resp_p":443,"proto":"tcp",` +
		`"conn_state":"SF","duration":1.5,"orig_pkts":9,"orig_ip_bytes":%d,"resp_pkts":12,"resp_ip_bytes":%d}` + "\n"
	const dnsRecord = `{"_path":"dns","ts":%d,"id.orig_h":"%s","id.orig_p":%d,"id.resp_h":"10.0.0.2","id.resp_p":53,"proto":"udp",` +
		`"query":"host%d.site%d.com","qtype_name":"A","rcode_name":"NOERROR","answers":["%s"]}` + "\n"
	return writeFile(path, func(w io.Writer, random *rand.Rand) {
		for i := range size / 2 {
			conn := normalConnection(random, i*2*86400/size)
			nameIndex := random.IntN(1000)
			if i%10 == 0 {
				nameIndex = i
			}
			server := externalAddress(1 + nameIndex)
			start := inputStartTime + int64(conn.second)
			fmt.Fprintf(w, dnsRecord, start-1, conn.client, conn.clientPort, nameIndex, nameIndex%5000, server)
			fmt.Fprintf(w, connRecord, start, conn.client, conn.clientPort, server, conn.sentBytes, conn.receivedBytes)
		}
	})
}

func writeFile(path string, write func(io.Writer, *rand.Rand)) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	write(buffer, rand.New(rand.NewPCG(1, 2)))
	return errors.Join(buffer.Flush(), file.Close())
}

const awsHeader = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status"

// connection is a TCP connection as its client's interface logs it: two records, or one if there
// was no reply.
type connection struct {
	client, server           netip.Addr
	clientPort, port         int
	sentBytes, receivedBytes int // bytes
	second                   int // of the hour
}

var inputStartTime = time.Date(2026, time.January, 5, 12, 0, 0, 0, time.UTC).Unix()

func (conn connection) write(w io.Writer) {
	const record, packetBytes = "2 123456789012 eni-%x %s %s %d %d 6 %d %d %d %d ACCEPT OK\n", 500
	start := inputStartTime + int64(conn.second)
	eni := conn.client.As4()[3]
	fmt.Fprintf(w, record, eni, conn.client, conn.server, conn.clientPort, conn.port, 1+conn.sentBytes/packetBytes, conn.sentBytes, start, start+10)
	if conn.receivedBytes > 0 {
		fmt.Fprintf(w, record, eni, conn.server, conn.client, conn.port, conn.clientPort, 1+conn.receivedBytes/packetBytes, conn.receivedBytes, start, start+10)
	}
}

// newAWSInput puts all flows in one hour, which is the worst case for memory.
func newAWSInput(next func(i int, random *rand.Rand, second int) connection) inputGenerator {
	return func(_ func(...string) error, path string, size int) error {
		return writeFile(path, func(w io.Writer, random *rand.Rand) {
			fmt.Fprintln(w, awsHeader)
			for i := range size {
				next(i, random, i*3600/size).write(w)
			}
		})
	}
}

func makeAddress(network byte, n int) netip.Addr {
	return netip.AddrFrom4([4]byte{network + byte(n>>24), byte(n >> 16), byte(n >> 8), byte(n)})
}

func internalAddress(n int) netip.Addr { return makeAddress(10, n) }
func externalAddress(n int) netip.Addr { return makeAddress(20, n) }

func normalConnection(random *rand.Rand, second int) connection {
	return connection{
		client: internalAddress(1 + random.IntN(200)), server: externalAddress(1 + random.IntN(50)), clientPort: 32768 + random.IntN(28000), port: 443,
		sentBytes: 2000 + random.IntN(2000), receivedBytes: 5000 + random.IntN(50_000), second: second,
	}
}

func singleSourceConnection(i int, random *rand.Rand, second int) connection {
	conn := normalConnection(random, second)
	conn.client, conn.server, conn.sentBytes, conn.receivedBytes = internalAddress(1), externalAddress(i), 60, 0
	return conn
}

func distinctSourceConnection(i int, random *rand.Rand, second int) connection {
	conn := normalConnection(random, second)
	conn.client = internalAddress(i)
	return conn
}

// identicalConnection returns connections that differ only in the client port, which wraps
// around.
func identicalConnection(i int, _ *rand.Rand, _ int) connection {
	return connection{client: internalAddress(1), server: internalAddress(2), clientPort: 32768 + i%28000, port: 443, sentBytes: 2000, receivedBytes: 5000}
}

// halfAnomalousConnection makes every second flow anomalous, but only beyond the size of the
// smaller input, so that a model trained on that input has seen none.
func halfAnomalousConnection(i int, random *rand.Rand, second int) connection {
	conn := normalConnection(random, second)
	if i%2 == 1 && i >= *scaleSize {
		conn.port, conn.sentBytes, conn.receivedBytes = 5000+random.IntN(4), 1<<(20+random.IntN(8)), 1<<(7+random.IntN(6))
	}
	return conn
}

// writeTinyFiles writes a directory of logs with five flows each.
func writeTinyFiles(_ func(...string) error, path string, size int) error {
	const flows = 5
	err := os.Mkdir(path, 0o700)
	random := rand.New(rand.NewPCG(3, 4))
	for i := 0; i < size && err == nil; i += flows {
		err = writeFile(filepath.Join(path, fmt.Sprintf("%08d.log", i)), func(w io.Writer, _ *rand.Rand) {
			fmt.Fprintln(w, awsHeader)
			for range flows {
				normalConnection(random, i*3600/size).write(w)
			}
		})
	}
	return err
}

// newCSVInput has a label as its last column: one row in ten is an attack.
func newCSVInput(columns int, cell func(column int, attack bool, random *rand.Rand) string) inputGenerator {
	return func(_ func(...string) error, path string, size int) error {
		return writeFile(path, func(w io.Writer, random *rand.Rand) {
			for j := range columns {
				fmt.Fprintf(w, "column%d,", j)
			}
			fmt.Fprintln(w, "label")
			for i := range size {
				label := "benign"
				if i%10 == 0 {
					label = "attack"
				}
				for j := range columns {
					fmt.Fprint(w, cell(j, label == "attack", random), ",")
				}
				fmt.Fprintln(w, label)
			}
		})
	}
}

func numericCell(column int, attack bool, random *rand.Rand) string {
	if attack && column%10 == 1 {
		return strconv.Itoa(500 + random.IntN(2000))
	}
	return strconv.Itoa(random.IntN(1000))
}

// categoricalCell gives every third column a million names, a few of them common.
func categoricalCell(column int, attack bool, random *rand.Rand) string {
	if column%3 != 0 {
		return numericCell(column, attack, random)
	}
	return "name-" + strconv.Itoa(random.IntN(1<<random.IntN(21)))
}

func constantCell(column int, attack bool, _ *rand.Rand) string {
	if attack {
		column *= 2
	}
	return strconv.Itoa(column)
}
