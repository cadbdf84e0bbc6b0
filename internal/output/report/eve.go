package report

import (
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

const (
	eveTimeLayout = "2006-01-02T15:04:05.000000-0700"
	// eveFlowIDBits keeps a flow ID exactly representable as a float64, as in Suricata.
	eveFlowIDBits = 51
)

// eveSeverities maps severities to Suricata priorities, where 1 is the most severe.
var eveSeverities = [...]int{finding.Low: 3, finding.Medium: 2, finding.High: 1, finding.Critical: 1}

type eveEvent struct {
	Timestamp string            `json:"timestamp"`
	FlowID    uint64            `json:"flow_id"`
	EventType string            `json:"event_type"`
	Source    string            `json:"src_ip,omitempty"`
	Target    string            `json:"dest_ip,omitempty"`
	Port      uint16            `json:"dest_port,omitempty"`
	Proto     string            `json:"proto,omitempty"`
	Alert     eveAlert          `json:"alert"`
	Incident  incident.Incident `json:"flowsieve"`
}

type eveAlert struct {
	Action      string              `json:"action"`
	GID         int                 `json:"gid"`
	SignatureID int                 `json:"signature_id"`
	Rev         int                 `json:"rev"`
	Signature   string              `json:"signature"`
	Category    string              `json:"category"`
	Severity    int                 `json:"severity"`
	Metadata    map[string][]string `json:"metadata"`
}

func toEVEEvent(inc *incident.Incident, options Options) eveEvent {
	definition := detect.DescribeKind(inc.Kind)
	event := eveEvent{
		Timestamp: getEventTime(inc, options).Format(eveTimeLayout),
		FlowID:    xxh3.HashString(inc.ID) >> (64 - eveFlowIDBits),
		EventType: "alert",
		Proto:     strings.Replace(strings.ToUpper(inc.Protocol), "ICMP6", "IPv6-ICMP", 1),
		Alert: eveAlert{
			Action: "allowed", GID: 1, SignatureID: definition.SignatureID, Rev: 1,
			Signature: strings.ToUpper(productName) + " " + FormatKind(inc.Kind),
			Category:  definition.Classification, Severity: eveSeverities[inc.Severity],
			Metadata: map[string][]string{"signature_severity": {inc.Severity.String()}},
		},
		Incident: normalizeIncident(inc, options),
	}
	event.Source, event.Target = getTopHostPair(inc)
	if len(inc.Ports) > 0 {
		event.Port = inc.Ports[0]
	}
	if inc.Technique != "" {
		event.Alert.Metadata["mitre_technique_id"] = []string{inc.Technique}
	}
	return event
}
