package bucket

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"
)

// All attempts together take about ten seconds. The attempt count resets whenever data arrives.
const (
	maxAttempts    = 9
	initialBackoff = 25 * time.Millisecond
	// stallTimeout is the maximum time that a request may make no progress.
	stallTimeout = 30 * time.Second
)

// retryWithBackoff calls operation, with exponential backoff, until it succeeds, fails
// permanently or reaches maxAttempts.
func retryWithBackoff(ctx context.Context, operation func() error) error {
	for attempt, backoff := 1, initialBackoff; ; attempt, backoff = attempt+1, 2*backoff {
		err := operation()
		if err == nil || attempt == maxAttempts || isPermanentError(err) {
			return err
		}
		select {
		case <-time.After(backoff + rand.N(backoff)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func isPermanentError(err error) bool {
	if statusErr, ok := errors.AsType[*statusError](err); ok {
		return statusErr.status < http.StatusInternalServerError && statusErr.status != http.StatusRequestTimeout &&
			statusErr.status != http.StatusTooManyRequests && statusErr.code != "RequestTimeout" // S3 sends RequestTimeout with status 400
	}
	dnsErr, ok := errors.AsType[*net.DNSError](err)
	return ok && dnsErr.IsNotFound || errors.Is(err, errObjectChanged)
}

var (
	errInsecureTransport = errors.New("access tokens are not sent over http://; use https://, or anonymous=true in the URL's query")
	errInvalidListing    = errors.New("the server's response is not an object listing")
)

// statusError is an HTTP error response. code and message may be empty.
type statusError struct {
	status        int
	code, message string
	// mayBeRequesterPays marks an S3 request without requester_pays, which such a bucket refuses with
	// the same response as for a missing permission.
	mayBeRequesterPays bool
}

func (e *statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.status, e.code))
	if e.message != "" {
		text += ": " + strings.TrimSuffix(e.message, ".")
	}
	switch {
	case e.code == "InvalidObjectState", e.code == "BlobArchived":
		text += "; the object is in an archive tier, such as Glacier: restore it, or exclude it with --since"
	case e.status == http.StatusUnauthorized, e.status == http.StatusForbidden:
		text += "; the credentials need list and read permissions on this bucket"
		if e.mayBeRequesterPays && e.code == "AccessDenied" {
			text += ", and a Requester Pays bucket needs requester_pays=true in the URL's query"
		}
	}
	return text
}
