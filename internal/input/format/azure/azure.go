// Package azure reads Azure's virtual network and network security group flow logs.
package azure

import (
	"context"
	"sync/atomic"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/format/cell"
	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
	"github.com/flowsieve/flowsieve/internal/input/format/tabular"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

const formatName = "azure"

// Format reads the PT1H.json files of both log types.
type Format struct{}

// Name implements [source.Format].
func (Format) Name() string { return formatName }

// CanRead implements [source.Format].
func (Format) CanRead(head []byte, _ *source.Options) bool {
	return jsonlog.IsJSON(head, "flowTuples") || jsonlog.IsJSON(head, "FlowLogFlowEvent") ||
		jsonlog.IsJSON(head, "NetworkSecurityGroupFlowEvent")
}

// Read implements [source.Format].
func (Format) Read(ctx context.Context, input *source.Input) (err error) {
	var mappings [len(layouts)]*tabular.Mapping
	for i, columns := range layouts {
		mappings[i], err = dialect.NewMapping(tabular.NewHeader(columns), input.Options)
		if err != nil {
			return err
		}
	}
	var sawVersion1 atomic.Bool
	log := jsonlog.Log{RecordDescription: "records with flow tuples", ListKeys: []string{"records"}, NumberRecords: true}
	log.NewDecoder = func() jsonlog.Decoder {
		recordDecoder := &decoder{sawVersion1: &sawVersion1}
		for i, mapping := range mappings {
			recordDecoder.parsers[i] = mapping.AcquireParser()
		}
		recordDecoder.observers.Generation = input.Options.Names.Assets.Generation
		recordDecoder.observers.Compute = func(key string) tabular.ScopedAsset {
			return describeObserver(key, input.Options.Names)
		}
		return recordDecoder.decode
	}
	err = log.Read(ctx, input)
	if sawVersion1.Load() {
		input.Advice = []string{"Version 1 of NSG flow logs has no packet or byte counts. Switch to virtual network flow logs."}
	}
	return err
}

type decoder struct {
	parsers   [len(layouts)]*tabular.Parser
	observers tabular.Cache[tabular.ScopedAsset]
	buffer    []byte
	// sawVersion1 is set by a version 1 NSG record, which has no counters.
	sawVersion1 *atomic.Bool
}

func (d *decoder) decode(record *fastjson.Value, output *jsonlog.Output) error {
	switch {
	case record.Exists("flowRecords"):
		return d.decodeVNet(record, output)
	case record.Exists("properties", "flows"):
		return d.decodeNSG(record, output)
	}
	output.CountIgnored("record of another log", 1)
	return nil
}

func (d *decoder) decodeVNet(record *fastjson.Value, output *jsonlog.Output) error {
	observer := d.resolveObserver(record.GetStringBytes("macAddress"),
		record.GetStringBytes("flowLogResourceID"), record.GetStringBytes("targetResourceID"))
	for _, acl := range record.GetArray("flowRecords", "flows") {
		for _, group := range acl.GetArray("flowGroups") {
			if err := d.decodeTuples(group, layoutVNet, observer, output); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) decodeNSG(record *fastjson.Value, output *jsonlog.Output) error {
	layout := layoutNSG2
	securityGroup := record.GetStringBytes("resourceId")
	if record.GetInt("properties", "Version") == 1 {
		layout = layoutNSG1
		d.sawVersion1.Store(true)
	}
	for _, rule := range record.GetArray("properties", "flows") {
		for _, group := range rule.GetArray("flows") {
			observer := d.resolveObserver(group.GetStringBytes("mac"), securityGroup, securityGroup)
			if err := d.decodeTuples(group, layout, observer, output); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) resolveObserver(mac, log, target []byte) tabular.ScopedAsset {
	d.buffer = d.buffer[:0]
	for _, part := range [][]byte{mac, log, target} {
		d.buffer = append(append(d.buffer, part...), '\n')
	}
	return d.observers.Get(d.buffer)
}

func (d *decoder) decodeTuples(group *fastjson.Value, layout int, observer tabular.ScopedAsset, output *jsonlog.Output) error {
	parser := d.parsers[layout]
	for _, value := range group.GetArray("flowTuples") {
		tuple := value.GetStringBytes()
		line := output.NextLine()
		flowIndex := len(output.Flows)
		d.buffer = append(append(append(d.buffer[:0], tuple...), '\n'), make([]byte, cell.Padding)...)
		length, isQuoted := parser.Row.Split(d.buffer[:len(tuple)+1], ',')
		if isQuoted || length != len(tuple)+1 || parser.Row.Len() != len(layouts[layout]) {
			output.SkipMalformed(line, "wrong number of fields", "flowTuples", tuple)
			continue
		}
		if err := parser.ParseRow(output.Output, line); err != nil {
			return err
		}
		if len(output.Flows) > flowIndex {
			output.Flows[flowIndex].Observer = observer.ID
			output.Flows[flowIndex].SetScope(observer.Scope)
		}
	}
	return nil
}
