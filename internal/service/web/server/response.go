package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/console"
	"github.com/flowsieve/flowsieve/internal/service/web/query"
)

// writeJSON writes value as a JSON response. It writes nothing if encoding fails.
func writeJSON(w http.ResponseWriter, status int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // fails only if the client disconnected
	return nil
}

// emptyIfNil replaces a nil slice with an empty one, which encodes as [] instead of null.
func emptyIfNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// badRequestError reports an invalid request. Its message is safe to show to the user.
type badRequestError struct{ error }

// decodeJSONBody decodes a request body of exactly one JSON object, and rejects unknown fields.
func decodeJSONBody[T any](r *http.Request) (value T, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, badRequestError{fmt.Errorf("invalid JSON request body: %w", err)}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return value, badRequestError{errors.New("unexpected data after the JSON object in the request body")}
	}
	return value, nil
}

func (e badRequestError) Unwrap() error { return e.error }

// handleError writes an error response with the HTTP status that corresponds to err.
func (s *Server) handleError(w http.ResponseWriter, r *http.Request, err error) {
	tooLarge, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case isTooLarge:
		writeError(w, r, http.StatusRequestEntityTooLarge,
			fmt.Sprintf("request body exceeds the limit of %d bytes", tooLarge.Limit))
	case errors.Is(err, live.ErrInvalid), errors.As(err, new(query.Error)), errors.As(err, new(badRequestError)):
		writeError(w, r, http.StatusBadRequest, strings.TrimPrefix(err.Error(), live.ErrInvalid.Error()+": "))
	case errors.Is(err, store.ErrNotFound):
		writeError(w, r, http.StatusNotFound, "resource not found: it does not exist, or was deleted after the retention period")
	default:
		if r.Context().Err() == nil {
			s.Log.Error("request failed", "route", r.Pattern, "error", err)
		}
		writeError(w, r, http.StatusInternalServerError, err.Error())
	}
}

// writeError writes reason as an HTML page if the client accepts HTML, and otherwise as JSON.
func writeError(w http.ResponseWriter, r *http.Request, status int, reason string) {
	if strings.Contains(r.Header.Get("Accept"), "text/html") {
		console.WriteErrorPage(w, status, reason)
		return
	}
	_ = writeJSON(w, status, map[string]string{"error": reason}) // encoding strings cannot fail
}

// handleUnmatchedRoutes wraps mux, and replaces its plain-text 404 and 405 responses with those
// of writeError.
func handleUnmatchedRoutes(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern != "" {
			mux.ServeHTTP(w, r)
			return
		}
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
			probeRequest := *r
			probeRequest.Method = method
			if _, pattern := mux.Handler(&probeRequest); pattern != "" {
				w.Header().Add("Allow", method)
			}
		}
		if allowed := w.Header().Values("Allow"); allowed != nil {
			writeError(w, r, http.StatusMethodNotAllowed, "method not allowed: use "+strings.Join(allowed, " or "))
			return
		}
		writeError(w, r, http.StatusNotFound, "no route matches this path")
	})
}
