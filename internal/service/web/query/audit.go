package query

import (
	"math"
	"time"

	"github.com/flowsieve/flowsieve/internal/service/store"
)

// ParseAudit parses the filter and pagination parameters of the audit log.
func ParseAudit(rawQuery string, now time.Time) (store.AuditQuery, error) {
	auditQuery := store.AuditQuery{Limit: store.DefaultLimit}
	err := parameterParsers{
		"user":   newStringParser(&auditQuery.User),
		"action": newStringParser(&auditQuery.Action),
		"target": newStringParser(&auditQuery.Target),
		"since":  newTimeParser(&auditQuery.Since, now),
		"until":  newTimeParser(&auditQuery.Until, now),
		"before": newIntParser(&auditQuery.BeforeID, 1, math.MaxInt),
		"limit":  newIntParser(&auditQuery.Limit, 1, store.MaxLimit),
	}.parseQuery(rawQuery)
	return auditQuery, err
}
