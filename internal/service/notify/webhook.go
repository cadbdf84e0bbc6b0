package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"
)

const (
	requestTimeout = 30 * time.Second
	// maxResponseBytes limits how much of a response is drained so that the connection can be
	// reused.
	maxResponseBytes = 64 << 10
)

// slackErrorPattern matches Slack error codes such as invalid_token. No other response body is
// quoted, because it could echo the request.
var slackErrorPattern = regexp.MustCompile(`^[a-z]+(_[a-z]+){1,5}$`)

// webhook posts each event to a URL.
type webhook struct {
	url     *url.URL
	header  http.Header
	client  *http.Client
	limiter *rate.Limiter
	// redactor removes secrets from net/http error messages.
	redactor *strings.Replacer
}

// responseError is a non-2xx response. retryAfter is 0 without a Retry-After header.
type responseError struct {
	text       string
	statusCode int
	retryAfter time.Duration
}

// isEventRejection reports whether err may be specific to one event.
func isEventRejection(err error) bool {
	rejection, ok := errors.AsType[*responseError](err)
	if !ok {
		return errors.Is(err, errEncoding)
	}
	switch rejection.statusCode {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	}
	return false
}

func (r *responseError) Error() string { return r.text }

func newWebhook(destination Destination, version string) (*webhook, error) {
	address, err := destination.URL.expandReferences()
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	hook := &webhook{
		header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {strings.TrimSuffix("flowsieve/"+version, "/")}},
		// A redirect would send the headers to another host, or drop the body.
		client: &http.Client{
			Timeout:       requestTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	hook.url, err = url.Parse(address)
	if err != nil || hook.url.Hostname() == "" || hook.url.Scheme != "http" && hook.url.Scheme != "https" {
		return nil, errors.New("url is not of the form https://HOST/PATH") // the parser's error would quote the URL
	}
	password, _ := hook.url.User.Password()
	secrets := []string{address, hook.url.RequestURI(), hook.url.EscapedPath(), hook.url.RawQuery, password}
	for name, secret := range destination.Headers {
		value, err := secret.expandReferences()
		switch {
		case !httpguts.ValidHeaderFieldName(name): // not quoted: it may be a misplaced secret
			return nil, errors.New("a header name contains a space or another character that HTTP does not allow")
		case err != nil:
			return nil, fmt.Errorf("header %s: %w", name, err)
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, fmt.Errorf("header %s contains a line break or a control character", name)
		}
		hook.header.Set(name, value)
		secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:])
	}
	var pairs []string
	for _, secret := range secrets {
		if len(secret) > len("/v1") {
			pairs = append(pairs, secret, redacted)
		}
	}
	hook.redactor = strings.NewReplacer(pairs...)
	return hook, nil
}

func (w *webhook) batchSize() int { return 1 }

func (w *webhook) send(ctx context.Context, messages []message) error {
	if err := w.limiter.Wait(ctx); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.String(), bytes.NewReader(messages[0].body))
	if err != nil {
		return w.redactError(err)
	}
	request.Header.Set("Idempotency-Key", messages[0].event.ID)
	maps.Copy(request.Header, w.header)
	if host := w.header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := w.client.Do(request)
	if err != nil {
		return w.redactError(err)
	}
	defer response.Body.Close()
	responseBody, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes)) // the status code determines the result
	if response.StatusCode/100 == 2 {
		return nil
	}
	text := strings.TrimSpace(fmt.Sprintf("HTTP status %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	if response.StatusCode/100 == 3 {
		text += "; redirects are not followed, so give the final URL"
	} else if slackErrorPattern.Match(responseBody) {
		text += ": " + w.redactor.Replace(string(responseBody))
	}
	return &responseError{text, response.StatusCode, parseRetryAfter(response.Header.Get("Retry-After"))}
}

// redactError returns err without the URL and header values.
func (w *webhook) redactError(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return errors.New(w.redactor.Replace(err.Error()))
}

// parseRetryAfter parses a Retry-After value: seconds or an HTTP date.
func parseRetryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}
