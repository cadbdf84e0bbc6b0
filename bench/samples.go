package main

import (
	"os"
	"path/filepath"
)

const ecsSample = `{"@timestamp":"2026-01-05T09:00:00.000Z","ecs":{"version":"8.11.0"},` +
	`"event":{"dataset":"zeek.connection","duration":2000000000,"kind":"event","type":["connection","end"]},` +
	`"network":{"transport":"tcp","protocol":"ssl","packets":11,"bytes":1588},"zeek":{"connection":{"state":"SF"}},` +
	`"source":{"ip":"10.0.0.1","port":40000,"packets":6,"bytes":420},"destination":{"ip":"192.0.2.7","port":443,"packets":5,"bytes":1168}}`

// syntheticSamples holds one record of each format that has no public sample.
var syntheticSamples = map[string]string{
	"ecs":           ecsSample,
	"search export": `{"_index":"flows","_id":"a1","_source":` + ecsSample + "}",
	"ocsf": `{"class_uid":4001,"action":"Allowed","start_time":1767603600000,"end_time":1767603602000,"traffic":{"packets":6,"bytes":420},` +
		`"src_endpoint":{"ip":"10.0.0.1","port":40000,"interface_uid":"eni-1","vpc_uid":"vpc-1"},"dst_endpoint":{"ip":"192.0.2.7","port":443},` +
		`"connection_info":{"protocol_num":6,"tcp_flags":3,"direction_id":2}}`,
	"hubble": `{"flow":{"time":"2026-01-05T09:00:00.123456789Z","verdict":"FORWARDED","IP":{"source":"10.0.0.1","destination":"10.0.0.2"},` +
		`"l4":{"TCP":{"source_port":40000,"destination_port":443,"flags":{"SYN":true}}},"Type":"L3_L4","is_reply":false,"node_name":"node-1",` +
		`"source":{"namespace":"shop","pod_name":"cart-0","workloads":[{"name":"cart","kind":"StatefulSet"}]},"destination":{"identity":2}}}`,
	"goflow2": `{"type":"IPFIX","sampling_rate":100,"sampler_address":"10.9.9.9","time_flow_start_ns":1767603600000000000,` +
		`"time_flow_end_ns":1767603602000000000,"bytes":420,"packets":6,"src_addr":"10.0.0.1","dst_addr":"192.0.2.7","proto":"TCP",` +
		`"src_port":40000,"dst_port":443,"tcp_flags":27,"as_path":[]}`,
	"pmacct": "SRC_IP,DST_IP,SRC_PORT,DST_PORT,PROTOCOL,TIMESTAMP_START,TIMESTAMP_END,PACKETS,BYTES\n" +
		"10.0.0.1,192.0.2.7,40000,443,tcp,2026-01-05 09:00:00.000000,2026-01-05 09:00:02.000000,6,420",
	"splunk-cim": "_time,src,src_port,dest,dest_port,transport,action,bytes_in,bytes_out,packets_in,packets_out,duration\n" +
		"2026-01-05T09:00:00.000+0000,10.0.0.1,40000,192.0.2.7,443,tcp,allowed,1168,420,5,6,2",
	"panos": "1,2026/01/05 09:00:03,0011,TRAFFIC,end,2561,2026/01/05 09:00:03,10.0.0.1,192.0.2.7,0.0.0.0,0.0.0.0,web,,,ssl,vsys1,a,b,e1,e2," +
		"fwd,2026/01/05 09:00:03,7,1,40000,443,0,0,0x1c,tcp,allow,1588,420,1168,11,2026/01/05 09:00:00,2,any,0,9,0x0,x,y,0,6,5,tcp-fin,0,0",
	"fortigate": `date=2026-01-05 time=09:00:02 devname="edge" eventtime=1767603602000000000 logid="0000000013" type="traffic" subtype="forward" ` +
		`srcip=10.0.0.1 srcport=40000 dstip=192.0.2.7 dstport=443 proto=6 action="close" duration=2 sentbyte=420 rcvdbyte=1168 sentpkt=6 rcvdpkt=5`,
}

// loadSample returns the synthetic sample called name, or else the file name in samplesDirectory.
func loadSample(samplesDirectory, name string) ([]byte, error) {
	if text, isSynthetic := syntheticSamples[name]; isSynthetic {
		return []byte(text + "\n"), nil
	}
	return os.ReadFile(filepath.Join(samplesDirectory, name))
}
