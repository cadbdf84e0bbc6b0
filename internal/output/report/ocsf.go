package report

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/textfmt"
	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

// Identifiers from the Open Cybersecurity Schema Framework (OCSF).
const (
	ocsfVersion          = "1.8.0"
	ocsfFindings         = 2
	ocsfDetectionFinding = 2004
	ocsfCreate           = 1
	ocsfStatusNew        = 1
	ocsfIPAddress        = 2

	ocsfBehavioral = 2
	ocsfLearning   = 4

	ocsfUnknownDirection = 0
	ocsfInbound          = 1
	ocsfOutbound         = 2
	ocsfLateral          = 3
)

type ocsfFinding struct {
	CategoryUID  int    `json:"category_uid"`
	CategoryName string `json:"category_name"`
	ClassUID     int    `json:"class_uid"`
	ClassName    string `json:"class_name"`
	ActivityID   int    `json:"activity_id"`
	ActivityName string `json:"activity_name"`
	TypeUID      int    `json:"type_uid"`
	TypeName     string `json:"type_name"`
	SeverityID   int    `json:"severity_id"`
	Severity     string `json:"severity"`
	StatusID     int    `json:"status_id"`
	Status       string `json:"status"`
	IsAlert      bool   `json:"is_alert"`
	Message      string `json:"message"`

	// Times are Unix milliseconds.
	Time      int64 `json:"time"`
	StartTime int64 `json:"start_time,omitempty"`
	EndTime   int64 `json:"end_time,omitempty"`

	Metadata    ocsfMetadata     `json:"metadata"`
	Info        ocsfInfo         `json:"finding_info"`
	Evidences   []ocsfEvidence   `json:"evidences"`
	Observables []ocsfObservable `json:"observables,omitempty"`
}

type ocsfMetadata struct {
	Version string `json:"version"`
	Product struct {
		Name    string `json:"name"`
		Vendor  string `json:"vendor_name"`
		Version string `json:"version,omitempty"`
	} `json:"product"`
}

type ocsfInfo struct {
	SourceURL   string   `json:"src_url,omitempty"`
	UID         string   `json:"uid"`
	Title       string   `json:"title"`
	Description string   `json:"desc"`
	Types       []string `json:"types"`
	FirstSeen   int64    `json:"first_seen_time,omitempty"`
	LastSeen    int64    `json:"last_seen_time,omitempty"`
	Analytic    struct {
		Name   string `json:"name"`
		TypeID int    `json:"type_id"`
	} `json:"analytic"`
	Attacks []ocsfAttack `json:"attacks,omitempty"`
}

type ocsfAttack struct {
	Technique    ocsfTechnique `json:"technique"`
	SubTechnique ocsfTechnique `json:"sub_technique,omitzero"`
}

type ocsfTechnique struct {
	UID string `json:"uid"`
	URL string `json:"src_url"`
}

type ocsfEvidence struct {
	Source     ocsfEndpoint    `json:"src_endpoint,omitzero"`
	Target     ocsfEndpoint    `json:"dst_endpoint,omitzero"`
	Connection *ocsfConnection `json:"connection_info,omitempty"`
	// Data holds the complete incident in the first entry, because OCSF has no fields for its counts
	// and evidence.
	Data *incident.Incident `json:"data,omitempty"`
}

type ocsfEndpoint struct {
	IP        string `json:"ip"`
	Port      uint16 `json:"port,omitempty"`
	Name      string `json:"name,omitempty"`
	Service   string `json:"svc_name,omitempty"`
	Instance  string `json:"instance_uid,omitempty"`
	Interface string `json:"interface_uid,omitempty"`
	Subnet    string `json:"subnet_uid,omitempty"`
	VPC       string `json:"vpc_uid,omitempty"`
}

type ocsfConnection struct {
	DirectionID    int        `json:"direction_id"`
	Protocol       string     `json:"protocol_name,omitempty"`
	ProtocolNumber flow.Proto `json:"protocol_num,omitempty"`
}

type ocsfObservable struct {
	Name   string `json:"name"`
	TypeID int    `json:"type_id"`
	Value  string `json:"value"`
}

func toOCSFFinding(inc *incident.Incident, options Options) ocsfFinding {
	event := ocsfFinding{
		CategoryUID: ocsfFindings, CategoryName: "Findings",
		ClassUID: ocsfDetectionFinding, ClassName: "Detection Finding",
		ActivityID: ocsfCreate, ActivityName: "Create",
		TypeUID: ocsfDetectionFinding*100 + ocsfCreate, TypeName: "Detection Finding: Create",
		// OCSF severity 1 is "informational", so low is 2.
		SeverityID: int(inc.Severity) + 1, Severity: textfmt.Capitalize(inc.Severity.String()),
		StatusID: ocsfStatusNew, Status: "New", IsAlert: true,
		Message: inc.Summary, Time: getEventTime(inc, options).UnixMilli(),
		Info: newOCSFInfo(inc), Evidences: buildOCSFEvidences(inc, options),
	}
	event.StartTime = event.Info.FirstSeen
	event.EndTime = event.Info.LastSeen
	event.Metadata.Version = ocsfVersion
	event.Metadata.Product.Name = productName
	event.Metadata.Product.Vendor = productName
	event.Metadata.Product.Version = options.Version
	for _, evidence := range event.Evidences {
		for _, observable := range []ocsfObservable{
			{"evidences.src_endpoint.ip", ocsfIPAddress, evidence.Source.IP},
			{"evidences.dst_endpoint.ip", ocsfIPAddress, evidence.Target.IP},
		} {
			if observable.Value != "" && !slices.Contains(event.Observables, observable) {
				event.Observables = append(event.Observables, observable)
			}
		}
	}
	return event
}

func newOCSFInfo(inc *incident.Incident) ocsfInfo {
	info := ocsfInfo{UID: inc.ID, Title: formatTitle(inc), Description: inc.Summary, Types: []string{string(inc.Kind)}}
	if !inc.FirstSeen.IsZero() {
		info.FirstSeen = inc.FirstSeen.UnixMilli()
		info.LastSeen = inc.LastSeen.UnixMilli()
	}
	info.Analytic.Name = string(inc.Kind)
	info.Analytic.TypeID = ocsfBehavioral
	if inc.Kind == finding.Anomaly {
		info.Analytic.TypeID = ocsfLearning
	}
	if inc.Technique != "" {
		parent, _, isSubTechnique := strings.Cut(inc.Technique, ".")
		attack := ocsfAttack{Technique: ocsfTechnique{parent, formatTechniqueURL(parent)}}
		if isSubTechnique {
			attack.SubTechnique = ocsfTechnique{inc.Technique, formatTechniqueURL(inc.Technique)}
		}
		info.Attacks = []ocsfAttack{attack}
	}
	return info
}

// buildOCSFEvidences returns one entry for each link of inc, and at least one.
func buildOCSFEvidences(inc *incident.Incident, options Options) []ocsfEvidence {
	links := getLinks(inc)
	evidences := make([]ocsfEvidence, max(1, len(links)))
	evidences[0].Data = new(normalizeIncident(inc, options))
	protocolNumber, _ := flow.ParseProto(inc.Protocol)
	for i, link := range links {
		evidence := &evidences[i]
		evidence.Source, evidence.Target = newOCSFEndpoint(findHost(inc, link.Source)),
			newOCSFEndpoint(findHost(inc, link.Target))
		evidence.Connection = &ocsfConnection{
			classifyDirection(options.Home, link.Source, link.Target), inc.Protocol, protocolNumber,
		}
		// Links have no port, so it is known only if the incident has exactly one.
		if len(inc.Ports) == 1 {
			evidence.Target.Port = inc.Ports[0]
		}
	}
	return evidences
}

func newOCSFEndpoint(host incident.Host) ocsfEndpoint {
	return ocsfEndpoint{IP: host.Address, Name: host.Name, Service: host.Workload,
		Instance: host.Instance, Interface: host.Interface, Subnet: host.Subnet, VPC: host.VPC}
}

func classifyDirection(home flow.HomeNetworks, source, target string) int {
	isInternal := func(address string) bool {
		ip, err := netip.ParseAddr(address)
		return err == nil && home.Contains(flow.AddrFrom(ip))
	}
	switch sourceInternal, targetInternal := isInternal(source), isInternal(target); {
	case sourceInternal && targetInternal:
		return ocsfLateral
	case sourceInternal:
		return ocsfOutbound
	case targetInternal:
		return ocsfInbound
	}
	return ocsfUnknownDirection
}
