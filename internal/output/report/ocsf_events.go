package report

import (
	"encoding/json"

	"github.com/flowsieve/flowsieve/internal/detect/incident"
	"github.com/flowsieve/flowsieve/internal/finding"
)

// Activity is the OCSF activity_id of a change to an incident.
type Activity int

// Values of Activity.
const (
	Create Activity = iota + ocsfCreate
	Update
	Close
)

// ocsfOther is the value of any OCSF enum whose name field gives a custom value.
const ocsfOther = 99

// Status is the OCSF status_id of an incident.
type Status int

// Values of Status.
const (
	StatusNew        Status = ocsfStatusNew
	StatusInProgress Status = 2
	StatusResolved   Status = 4
	StatusWithdrawn  Status = ocsfOther
)

var statusNames = map[Status]string{
	StatusNew: "New", StatusInProgress: "In Progress", StatusResolved: "Resolved", StatusWithdrawn: "Withdrawn",
}

// Change describes a change to an incident.
type Change struct {
	Activity Activity
	Status   Status
	// Detail is the OCSF status_detail, or empty.
	Detail string
	// URL links to the incident, or is empty.
	URL string
	// IsAlert is set if the change needs attention.
	IsAlert bool
}

// ocsfEventMetadata adds the event UID, which receivers use for deduplication.
type ocsfEventMetadata struct {
	ocsfMetadata
	UID string `json:"uid"`
}

// MarshalOCSFChange returns the JSON Detection Finding for a change to inc at options.Now.
func MarshalOCSFChange(inc *incident.Incident, change Change, eventID string, options Options) ([]byte, error) {
	event := toOCSFFinding(inc, options)
	event.ActivityID = int(change.Activity)
	event.ActivityName = [...]string{Create: "Create", Update: "Update", Close: "Close"}[change.Activity]
	event.TypeUID = event.ClassUID*100 + event.ActivityID
	event.TypeName = event.ClassName + ": " + event.ActivityName
	event.Time = options.Now.UnixMilli()
	event.StatusID = int(change.Status)
	event.Status = statusNames[change.Status]
	event.IsAlert = change.IsAlert
	event.Info.SourceURL = change.URL
	return json.Marshal(struct {
		ocsfFinding
		StatusDetail string            `json:"status_detail,omitempty"`
		Metadata     ocsfEventMetadata `json:"metadata"`
	}{event, change.Detail, ocsfEventMetadata{event.Metadata, eventID}})
}

// MarshalOCSFNotice returns the JSON Base Event, the generic OCSF class, for an operational
// event of flowsieve at options.Now.
func MarshalOCSFNotice(activity, message, eventID string, options Options) ([]byte, error) {
	prototype := toOCSFFinding(&incident.Incident{Severity: finding.Medium}, options)
	return json.Marshal(struct {
		CategoryUID  int               `json:"category_uid"`
		ClassUID     int               `json:"class_uid"`
		ActivityID   int               `json:"activity_id"`
		ActivityName string            `json:"activity_name"`
		TypeUID      int               `json:"type_uid"`
		SeverityID   int               `json:"severity_id"`
		Severity     string            `json:"severity"`
		Message      string            `json:"message"`
		Time         int64             `json:"time"`
		Metadata     ocsfEventMetadata `json:"metadata"`
	}{
		ActivityID: ocsfOther, ActivityName: activity, TypeUID: ocsfOther, SeverityID: prototype.SeverityID,
		Severity: prototype.Severity,
		Message:  message, Time: prototype.Time, Metadata: ocsfEventMetadata{prototype.Metadata, eventID},
	})
}
