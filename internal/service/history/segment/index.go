package segment

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/parquet-go/parquet-go/bloom"
	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/base/radix"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// indexKey is the footer key of the index. Its value is the base64 of the CBOR of an [Index].
const indexKey = "flowsieve.index.v1"

// Index is the metadata of a segment.
type Index struct {
	Replacement
	Blocks []Block `cbor:"blocks"`
}

// Replacement lets a reader that sees both old and new files count each flow once.
type Replacement struct {
	// ReplacedIDs lists the segments that this one supersedes.
	ReplacedIDs []int64 `cbor:"replaces,omitempty"`
	// HasMoreParts is set if it supersedes them only together with a segment that is published later.
	HasMoreParts bool `cbor:"more,omitempty"`
}

// Block holds the statistics of consecutive rows. It implements [filter.Statistics].
type Block struct {
	RowCount int `cbor:"rows"`
	// The times are Unix nanoseconds.
	FirstStart int64 `cbor:"first_start"`
	LastStart  int64 `cbor:"last_start"`
	LastEnd    int64 `cbor:"last_end"`

	Src addressRange `cbor:"src"`
	Dst addressRange `cbor:"dst"`
	// Bloom is a split-block Bloom filter of the values of src, dst and dport.
	Bloom []byte `cbor:"bloom"`
}

type addressRange struct {
	_    struct{}  `cbor:",toarray"`
	Low  flow.Addr `cbor:"low"`
	High flow.Addr `cbor:"high"`
}

func (r *addressRange) overlaps(network netip.Prefix) bool {
	first := flow.AddrFrom(network.Masked().Addr())
	hostBits := network.Addr().BitLen() - network.Bits()
	mappedPrefix := netip.PrefixFrom(netip.AddrFrom16(first), 128-hostBits)
	return mappedPrefix.Contains(netip.AddrFrom16(r.Low)) || r.Low.Compare(first) <= 0 && first.Compare(r.High) <= 0
}

// The hash seeds of the columns in a Bloom filter.
const (
	srcSeed = iota
	dstSeed
	portSeed
)

// bloomBitsPerValue gives about 0.1% false positives.
const bloomBitsPerValue = 16

func hashPort(port uint16) uint64 {
	return xxh3.HashSeed([]byte{byte(port >> 8), byte(port)}, portSeed)
}

// indexer computes the statistics of consecutive blocks. It is not safe for concurrent use.
type indexer struct {
	order  *rowOrder
	hashes []uint64
	// These hold, by rank and by port, the number of the last block that had a value.
	serverBlocks, portBlocks []uint8
	blockNumber              uint8
}

// newIndexer returns an indexer for the blocks of one row group.
func newIndexer(order *rowOrder) *indexer {
	return &indexer{order: order, serverBlocks: make([]uint8, len(order.servers)), portBlocks: make([]uint8, 1<<portBits)}
}

// indexBlock returns the statistics of rows, which must not be empty. flows has the flow of each row.
func (x *indexer) indexBlock(rows []radix.Entry, flows []flow.Flow) Block {
	x.blockNumber++
	clients := x.order.clients[x.order.getClientRank(rows[0]) : x.order.getClientRank(rows[len(rows)-1])+1]
	hashes := x.hashes[:0]
	for i := range clients {
		hashes = append(hashes, xxh3.HashSeed(clients[i][:], srcSeed))
	}
	block := Block{
		RowCount: len(rows), FirstStart: math.MaxInt64, LastStart: math.MinInt64, LastEnd: math.MinInt64,
		Src: addressRange{Low: clients[0], High: clients[len(clients)-1]},
	}
	lowRank := int64(math.MaxInt64)
	highRank := int64(0)
	for i, row := range rows {
		f := &flows[i]
		block.FirstStart = min(block.FirstStart, f.Start)
		block.LastStart = max(block.LastStart, f.Start)
		block.LastEnd = max(block.LastEnd, f.End)
		if rank := x.order.getServerRank(row); x.serverBlocks[rank] != x.blockNumber {
			x.serverBlocks[rank] = x.blockNumber
			lowRank = min(lowRank, rank)
			highRank = max(highRank, rank)
			hashes = append(hashes, xxh3.HashSeed(f.Dst[:], dstSeed))
		}
		if x.portBlocks[f.DstPort] != x.blockNumber {
			x.portBlocks[f.DstPort] = x.blockNumber
			hashes = append(hashes, hashPort(f.DstPort))
		}
	}
	block.Dst = addressRange{Low: x.order.servers[lowRank], High: x.order.servers[highRank]}
	filter := make(bloom.SplitBlockFilter, bloom.NumSplitBlocksOf(int64(len(hashes)), bloomBitsPerValue))
	filter.InsertBulk(hashes)
	block.Bloom = filter.Bytes()
	x.hashes = hashes
	return block
}

func (b *Block) mayContain(hash uint64) bool { return bloom.MakeSplitBlockFilter(b.Bloom).Check(hash) }

// MayContainAddress reports whether the src or dst column may have an address in network.
func (b *Block) MayContainAddress(columnName string, network netip.Prefix) bool {
	bounds := &b.Src
	seed := uint64(srcSeed)
	if columnName == "dst" {
		bounds = &b.Dst
		seed = dstSeed
	}
	address := flow.AddrFrom(network.Addr())
	return bounds.overlaps(network) && (!network.IsSingleIP() || b.mayContain(xxh3.HashSeed(address[:], seed)))
}

// MayOverlap reports whether a column may have a value in [low, high].
func (b *Block) MayOverlap(columnName string, low, high int64) bool {
	// maxProbedPorts is the range size above which false positives make probing useless.
	const maxProbedPorts, maxPort = 256, 1<<16 - 1
	switch columnName {
	case "start":
		return low <= b.LastStart && high >= b.FirstStart
	case "end":
		return low <= b.LastEnd && high >= b.FirstStart
	case "minute", "hour", "day":
		return low <= b.LastStart && high >= b.FirstStart-int64(24*time.Hour)
	case "dport":
		low = max(low, 0)
		for port := low; port <= min(high, maxPort); port++ {
			if port-low == maxProbedPorts || b.mayContain(hashPort(uint16(port))) {
				return true
			}
		}
		return false
	}
	return true
}

func (x *Index) encode() (string, error) {
	data, err := cbor.Marshal(x)
	return base64.StdEncoding.EncodeToString(data), err
}

func (x *Index) decode(encodedText string) error {
	data, err := base64.StdEncoding.DecodeString(encodedText)
	if err != nil || cbor.Unmarshal(data, x) != nil {
		return errors.New("the footer has no valid " + indexKey)
	}
	for i, block := range x.Blocks {
		if block.RowCount < 1 || block.RowCount > RowsPerBlock || len(block.Bloom) < bloom.BlockSize {
			return fmt.Errorf("block %d has %d rows and a Bloom filter of %d bytes", i, block.RowCount, len(block.Bloom))
		}
	}
	return nil
}
