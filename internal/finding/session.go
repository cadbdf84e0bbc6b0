package finding

import "time"

// Session is a connection that preceded a finding, and need not be a finding itself.
type Session struct {
	Source   string    `json:"source"`
	Target   string    `json:"target"`
	Protocol string    `json:"protocol"`
	Port     uint16    `json:"port"`
	Start    time.Time `json:"start"`
	// Summary is a clause that describes the session, without its time.
	Summary string `json:"summary"`
}
