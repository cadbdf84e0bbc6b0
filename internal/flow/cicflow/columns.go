package cicflow

import "github.com/flowsieve/flowsieve/internal/table"

// The column indexes, in CICFlowMeter's order. Forward is from client to server. Lengths are TCP
// or UDP payload lengths, and a gap is an inter-arrival time.
const (
	DstPort = iota
	Protocol
	Duration
	FwdPackets
	BwdPackets
	FwdBytes
	BwdBytes
	FwdLengthMax
	FwdLengthMin
	FwdLengthMean
	FwdLengthStd
	BwdLengthMax
	BwdLengthMin
	BwdLengthMean
	BwdLengthStd
	ByteRate
	PacketRate
	GapMean
	GapStd
	GapMax
	GapMin
	FwdGapTotal
	FwdGapMean
	FwdGapStd
	FwdGapMax
	FwdGapMin
	BwdGapTotal
	BwdGapMean
	BwdGapStd
	BwdGapMax
	BwdGapMin
	FwdPSH
	BwdPSH
	FwdURG
	BwdURG
	FwdHeaderBytes
	BwdHeaderBytes
	FwdPacketRate
	BwdPacketRate
	LengthMin
	LengthMax
	LengthMean
	LengthStd
	LengthVariance
	FIN
	SYN
	RST
	PSH
	ACK
	URG
	CWR
	ECE
	DownUpRatio
	AverageSize
	FwdSegmentMean
	BwdSegmentMean
	FwdBulkBytes
	FwdBulkPackets
	FwdBulkRate
	BwdBulkBytes
	BwdBulkPackets
	BwdBulkRate
	FwdSubflowPackets
	FwdSubflowBytes
	BwdSubflowPackets
	BwdSubflowBytes
	FwdInitialWindow
	BwdInitialWindow
	FwdDataPackets
	FwdHeaderMin
	ActiveMean
	ActiveStd
	ActiveMax
	ActiveMin
	IdleMean
	IdleStd
	IdleMax
	IdleMin

	// ColumnCount is the number of columns that every build writes.
	ColumnCount
)

// column defines a feature and its header names in the 2018 build, in upstream, and in the 2017
// files and their common copies.
type column struct {
	name                   string
	unit                   table.Unit
	name2018, upstreamName string
	aliases                []string
}

var columns = [ColumnCount]column{
	DstPort:           {"destination port", "", "Dst Port", "Dst Port", []string{"Destination Port"}},
	Protocol:          {"protocol", "", "Protocol", "Protocol", []string{"Proto"}},
	Duration:          {"duration", table.Microseconds, "Flow Duration", "Flow Duration", nil},
	FwdPackets:        {"forward packets", "", "Tot Fwd Pkts", "Total Fwd Packet", []string{"Total Fwd Packets"}},
	BwdPackets:        {"backward packets", "", "Tot Bwd Pkts", "Total Bwd packets", []string{"Total Backward Packets"}},
	FwdBytes:          {"forward payload", table.Bytes, "TotLen Fwd Pkts", "Total Length of Fwd Packet", []string{"Total Length of Fwd Packets", "Fwd Packets Length Total"}},
	BwdBytes:          {"backward payload", table.Bytes, "TotLen Bwd Pkts", "Total Length of Bwd Packet", []string{"Total Length of Bwd Packets", "Bwd Packets Length Total"}},
	FwdLengthMax:      {"forward packet size max", table.Bytes, "Fwd Pkt Len Max", "Fwd Packet Length Max", nil},
	FwdLengthMin:      {"forward packet size min", table.Bytes, "Fwd Pkt Len Min", "Fwd Packet Length Min", nil},
	FwdLengthMean:     {"forward packet size mean", table.Bytes, "Fwd Pkt Len Mean", "Fwd Packet Length Mean", nil},
	FwdLengthStd:      {"forward packet size deviation", table.Bytes, "Fwd Pkt Len Std", "Fwd Packet Length Std", nil},
	BwdLengthMax:      {"backward packet size max", table.Bytes, "Bwd Pkt Len Max", "Bwd Packet Length Max", nil},
	BwdLengthMin:      {"backward packet size min", table.Bytes, "Bwd Pkt Len Min", "Bwd Packet Length Min", nil},
	BwdLengthMean:     {"backward packet size mean", table.Bytes, "Bwd Pkt Len Mean", "Bwd Packet Length Mean", nil},
	BwdLengthStd:      {"backward packet size deviation", table.Bytes, "Bwd Pkt Len Std", "Bwd Packet Length Std", nil},
	ByteRate:          {"byte rate", table.BytesPerSecond, "Flow Byts/s", "Flow Bytes/s", nil},
	PacketRate:        {"packet rate", table.PerSecond, "Flow Pkts/s", "Flow Packets/s", nil},
	GapMean:           {"packet gap mean", table.Microseconds, "Flow IAT Mean", "Flow IAT Mean", nil},
	GapStd:            {"packet gap deviation", table.Microseconds, "Flow IAT Std", "Flow IAT Std", nil},
	GapMax:            {"packet gap max", table.Microseconds, "Flow IAT Max", "Flow IAT Max", nil},
	GapMin:            {"packet gap min", table.Microseconds, "Flow IAT Min", "Flow IAT Min", nil},
	FwdGapTotal:       {"forward packet gap total", table.Microseconds, "Fwd IAT Tot", "Fwd IAT Total", nil},
	FwdGapMean:        {"forward packet gap mean", table.Microseconds, "Fwd IAT Mean", "Fwd IAT Mean", nil},
	FwdGapStd:         {"forward packet gap deviation", table.Microseconds, "Fwd IAT Std", "Fwd IAT Std", nil},
	FwdGapMax:         {"forward packet gap max", table.Microseconds, "Fwd IAT Max", "Fwd IAT Max", nil},
	FwdGapMin:         {"forward packet gap min", table.Microseconds, "Fwd IAT Min", "Fwd IAT Min", nil},
	BwdGapTotal:       {"backward packet gap total", table.Microseconds, "Bwd IAT Tot", "Bwd IAT Total", nil},
	BwdGapMean:        {"backward packet gap mean", table.Microseconds, "Bwd IAT Mean", "Bwd IAT Mean", nil},
	BwdGapStd:         {"backward packet gap deviation", table.Microseconds, "Bwd IAT Std", "Bwd IAT Std", nil},
	BwdGapMax:         {"backward packet gap max", table.Microseconds, "Bwd IAT Max", "Bwd IAT Max", nil},
	BwdGapMin:         {"backward packet gap min", table.Microseconds, "Bwd IAT Min", "Bwd IAT Min", nil},
	FwdPSH:            {"forward PSH flags", "", "Fwd PSH Flags", "Fwd PSH Flags", nil},
	BwdPSH:            {"backward PSH flags", "", "Bwd PSH Flags", "Bwd PSH Flags", nil},
	FwdURG:            {"forward URG flags", "", "Fwd URG Flags", "Fwd URG Flags", nil},
	BwdURG:            {"backward URG flags", "", "Bwd URG Flags", "Bwd URG Flags", nil},
	FwdHeaderBytes:    {"forward headers", table.Bytes, "Fwd Header Len", "Fwd Header Length", nil},
	BwdHeaderBytes:    {"backward headers", table.Bytes, "Bwd Header Len", "Bwd Header Length", nil},
	FwdPacketRate:     {"forward packet rate", table.PerSecond, "Fwd Pkts/s", "Fwd Packets/s", nil},
	BwdPacketRate:     {"backward packet rate", table.PerSecond, "Bwd Pkts/s", "Bwd Packets/s", nil},
	LengthMin:         {"packet size min", table.Bytes, "Pkt Len Min", "Packet Length Min", []string{"Min Packet Length"}},
	LengthMax:         {"packet size max", table.Bytes, "Pkt Len Max", "Packet Length Max", []string{"Max Packet Length"}},
	LengthMean:        {"packet size mean", table.Bytes, "Pkt Len Mean", "Packet Length Mean", nil},
	LengthStd:         {"packet size deviation", table.Bytes, "Pkt Len Std", "Packet Length Std", nil},
	LengthVariance:    {"packet size variance", "", "Pkt Len Var", "Packet Length Variance", nil},
	FIN:               {"FIN flags", "", "FIN Flag Cnt", "FIN Flag Count", nil},
	SYN:               {"SYN flags", "", "SYN Flag Cnt", "SYN Flag Count", nil},
	RST:               {"RST flags", "", "RST Flag Cnt", "RST Flag Count", nil},
	PSH:               {"PSH flags", "", "PSH Flag Cnt", "PSH Flag Count", nil},
	ACK:               {"ACK flags", "", "ACK Flag Cnt", "ACK Flag Count", nil},
	URG:               {"URG flags", "", "URG Flag Cnt", "URG Flag Count", nil},
	CWR:               {"CWR flags", "", "CWE Flag Count", "CWR Flag Count", nil},
	ECE:               {"ECE flags", "", "ECE Flag Cnt", "ECE Flag Count", nil},
	DownUpRatio:       {"down/up ratio", "", "Down/Up Ratio", "Down/Up Ratio", nil},
	AverageSize:       {"average packet size", table.Bytes, "Pkt Size Avg", "Average Packet Size", []string{"Avg Packet Size"}},
	FwdSegmentMean:    {"forward segment size mean", table.Bytes, "Fwd Seg Size Avg", "Fwd Segment Size Avg", []string{"Avg Fwd Segment Size"}},
	BwdSegmentMean:    {"backward segment size mean", table.Bytes, "Bwd Seg Size Avg", "Bwd Segment Size Avg", []string{"Avg Bwd Segment Size"}},
	FwdBulkBytes:      {"forward bulk size", table.Bytes, "Fwd Byts/b Avg", "Fwd Bytes/Bulk Avg", []string{"Fwd Avg Bytes/Bulk"}},
	FwdBulkPackets:    {"forward bulk packets", "", "Fwd Pkts/b Avg", "Fwd Packet/Bulk Avg", []string{"Fwd Avg Packets/Bulk"}},
	FwdBulkRate:       {"forward bulk rate", table.BytesPerSecond, "Fwd Blk Rate Avg", "Fwd Bulk Rate Avg", []string{"Fwd Avg Bulk Rate"}},
	BwdBulkBytes:      {"backward bulk size", table.Bytes, "Bwd Byts/b Avg", "Bwd Bytes/Bulk Avg", []string{"Bwd Avg Bytes/Bulk"}},
	BwdBulkPackets:    {"backward bulk packets", "", "Bwd Pkts/b Avg", "Bwd Packet/Bulk Avg", []string{"Bwd Avg Packets/Bulk"}},
	BwdBulkRate:       {"backward bulk rate", table.BytesPerSecond, "Bwd Blk Rate Avg", "Bwd Bulk Rate Avg", []string{"Bwd Avg Bulk Rate"}},
	FwdSubflowPackets: {"forward subflow packets", "", "Subflow Fwd Pkts", "Subflow Fwd Packets", nil},
	FwdSubflowBytes:   {"forward subflow size", table.Bytes, "Subflow Fwd Byts", "Subflow Fwd Bytes", nil},
	BwdSubflowPackets: {"backward subflow packets", "", "Subflow Bwd Pkts", "Subflow Bwd Packets", nil},
	BwdSubflowBytes:   {"backward subflow size", table.Bytes, "Subflow Bwd Byts", "Subflow Bwd Bytes", nil},
	FwdInitialWindow:  {"forward initial window", table.Bytes, "Init Fwd Win Byts", "FWD Init Win Bytes", []string{"Init_Win_bytes_forward", "Init Fwd Win Bytes"}},
	BwdInitialWindow:  {"backward initial window", table.Bytes, "Init Bwd Win Byts", "Bwd Init Win Bytes", []string{"Init_Win_bytes_backward", "Init Bwd Win Bytes"}},
	FwdDataPackets:    {"forward packets with payload", "", "Fwd Act Data Pkts", "Fwd Act Data Pkts", []string{"act_data_pkt_fwd", "Fwd Act Data Packets"}},
	FwdHeaderMin:      {"forward header size min", table.Bytes, "Fwd Seg Size Min", "Fwd Seg Size Min", []string{"min_seg_size_forward"}},
	ActiveMean:        {"active time mean", table.Microseconds, "Active Mean", "Active Mean", nil},
	ActiveStd:         {"active time deviation", table.Microseconds, "Active Std", "Active Std", nil},
	ActiveMax:         {"active time max", table.Microseconds, "Active Max", "Active Max", nil},
	ActiveMin:         {"active time min", table.Microseconds, "Active Min", "Active Min", nil},
	IdleMean:          {"idle time mean", table.Microseconds, "Idle Mean", "Idle Mean", nil},
	IdleStd:           {"idle time deviation", table.Microseconds, "Idle Std", "Idle Std", nil},
	IdleMax:           {"idle time max", table.Microseconds, "Idle Max", "Idle Max", nil},
	IdleMin:           {"idle time min", table.Microseconds, "Idle Min", "Idle Min", nil},
}

// correctedBuildColumns lists the columns that only BuildCorrected writes.
var correctedBuildColumns = []column{
	{name: "forward RST flags", upstreamName: "Fwd RST Flags"},
	{name: "backward RST flags", upstreamName: "Bwd RST Flags"},
	{name: "backward packets with payload", upstreamName: "Bwd Act Data Pkts"},
	{name: "backward header size min", unit: table.Bytes, upstreamName: "Bwd Seg Size Min"},
	{name: "ICMP code", upstreamName: "ICMP Code"},
	{name: "ICMP type", upstreamName: "ICMP Type"},
	{name: "forward retransmissions", upstreamName: "Fwd TCP Retrans. Count"},
	{name: "backward retransmissions", upstreamName: "Bwd TCP Retrans. Count"},
	{name: "retransmissions", upstreamName: "Total TCP Retrans. Count"},
	{name: "connection time", unit: table.Microseconds, upstreamName: "Total TCP Flow Time", aliases: []string{"Total Connection Flow Time"}},
}
