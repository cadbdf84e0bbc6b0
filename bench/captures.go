package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/packet/packettest"
)

// openFlowCount is the number of concurrent conversations in each capture.
const openFlowCount = 20_000

// capturesSuite times whole commands. Flowsieve writes CSV, and the peers their own binary files.
var capturesSuite = suite{
	name:        "captures",
	description: "`flows` on captures with 20,000 open flows, beside nfpcapd and Argus",
	tasks: []task{
		{"flows, small frames", "packets/s", 3},
		{"flows, large frames", "packets/s", 3},
	},
	prepare: func(ctx context.Context, config settings) ([]trial, error) {
		binary, err := config.buildBinary(ctx)
		if err != nil {
			return nil, err
		}
		var trials []trial
		for i, c := range []capture{{"flows, small frames", 2_000_000, 200}, {"flows, large frames", 1_000_000, 1460}} {
			path := filepath.Join(config.tempDirectory, fmt.Sprint(i, ".pcap"))
			if err := c.write(path); err != nil {
				return nil, err
			}
			trials = append(trials,
				config.newCommandTrial(c.task, productName, c.packets, binary, "flows", path, "--format", "csv"),
				config.newCommandTrial(c.task, "nfpcapd", c.packets, "nfpcapd", "-r", path, "-w", "."),
				config.newCommandTrial(c.task, "Argus", c.packets, "argus", "-X", "-r", path, "-w", "flows.argus"))
		}
		return trials, nil
	},
}

// capture is traffic at 20,000 packets a second. Each packet is the next of a
// conversation chosen at random, and one that ends is replaced.
type capture struct {
	task                string
	packets, maxPayload int
}

func (c capture) write(path string) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	defer func() { err = errors.Join(err, buffer.Flush(), file.Close()) }()
	w := pcapgo.NewWriter(buffer)
	err = w.WriteFileHeader(65535, layers.LinkTypeEthernet)

	random := rand.New(rand.NewPCG(1, 2))
	open := make([]conversation, openFlowCount)
	for i := 0; i < c.packets && err == nil; i++ {
		current := &open[random.IntN(openFlowCount)]
		if current.sentCount == current.packetCount {
			*current = newConversation(random)
		}
		frame := current.nextFrame(random, c.maxPayload)
		timestamp := packettest.Epoch.Add(time.Duration(i) * time.Second / openFlowCount)
		err = w.WritePacket(gopacket.CaptureInfo{Timestamp: timestamp, CaptureLength: len(frame), Length: len(frame)}, frame)
	}
	return err
}

type conversation struct {
	endpoints              [2]string // the client first
	udp                    bool
	sentCount, packetCount int
}

func newConversation(random *rand.Rand) conversation {
	return conversation{
		endpoints: [2]string{
			fmt.Sprintf("10.0.%d.%d:%d", random.IntN(16), 1+random.IntN(254), 32768+random.IntN(28000)),
			fmt.Sprintf("10.1.0.%d:443", 1+random.IntN(254)),
		},
		udp:         random.IntN(5) == 0,
		packetCount: 8 + int(40*random.ExpFloat64()),
	}
}

// nextFrame returns the conversation's next frame: for TCP, a handshake, data and a close.
func (c *conversation) nextFrame(random *rand.Rand, maxPayload int) []byte {
	from := 0
	flags := flow.ACK
	payload := 0
	switch c.sentCount++; c.sentCount {
	case 1:
		flags = flow.SYN
	case 2:
		from = 1
		flags = flow.SYN | flow.ACK
	case 3, c.packetCount:
	case c.packetCount - 2:
		flags |= flow.FIN
	case c.packetCount - 1:
		from = 1
		flags = flow.FIN | flow.ACK
	default:
		from = random.IntN(2)
		flags = flow.PSH | flow.ACK
		payload = random.IntN(maxPayload + 1)
	}
	if c.udp {
		return packettest.BuildUDPFrame(c.endpoints[from], c.endpoints[1-from], make([]byte, payload))
	}
	return packettest.BuildTCPFrame(c.endpoints[from], c.endpoints[1-from], flags, payload)
}
