package bucket

import (
	"fmt"
	"net/http"
)

// maxIdleConnections is the per-host pool size. It allows one connection per prefetched object.
const maxIdleConnections = 32

// httpClient disables transparent decompression, so that offsets refer to an object's stored
// bytes.
var httpClient = func() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = maxIdleConnections
	transport.DisableCompression = true
	return &http.Client{Transport: transport}
}()

func formatRangeHeader(offset int64) string {
	if offset == 0 {
		return ""
	}
	return fmt.Sprintf("bytes=%d-", offset)
}

// nilIfEmpty converts text to the SDKs' optional string representation.
func nilIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func valueOrZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
