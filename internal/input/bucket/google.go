package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

const googleScope = "https://www.googleapis.com/auth/devstorage.read_only"

// maxPageBytes limits a response body. It far exceeds a listing of 1,000 maximum-length keys.
const maxPageBytes = 16 << 20

// googleStore is a client of the Cloud Storage JSON API.
type googleStore struct {
	// tokenSource is nil for anonymous access.
	tokenSource oauth2.TokenSource
	// objectsURL is the URL of the bucket's object collection.
	objectsURL string
}

func openGoogle(ctx context.Context, bucket string, query url.Values) (store, error) {
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	if emulator != "" && !strings.Contains(emulator, "://") {
		emulator = "http://" + emulator
	}
	endpoint := strings.TrimSuffix(cmp.Or(query.Get("endpoint"), emulator, "https://storage.googleapis.com"), "/")
	bucketStore := &googleStore{objectsURL: endpoint + "/storage/v1/b/" + url.PathEscape(bucket) + "/o"}
	if emulator != "" || query.Get("anonymous") == "true" {
		return bucketStore, nil
	}
	if !strings.HasPrefix(endpoint, "https://") {
		return nil, errInsecureTransport
	}
	// Token refreshes use this context, so it must outlive ctx.
	refreshContext := context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Timeout: stallTimeout})
	tokenSource, err := google.DefaultTokenSource(refreshContext, googleScope)
	if err == nil {
		_, err = tokenSource.Token()
	}
	if err != nil {
		return nil, fmt.Errorf("no Google credentials; run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS: %w", err)
	}
	bucketStore.tokenSource = tokenSource
	return bucketStore, nil
}

func (s *googleStore) listPage(ctx context.Context, prefix, delimiter, token string) (listingPage, error) {
	query := url.Values{
		"prefix": {prefix}, "delimiter": {delimiter}, "pageToken": {token},
		"fields": {"nextPageToken,prefixes,items(name,size,updated,generation)"},
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	httpResponse, err := s.sendRequest(ctx, s.objectsURL+"?"+query.Encode(), make(http.Header))
	if err != nil {
		return listingPage{}, err
	}
	defer httpResponse.Body.Close()
	var response struct {
		NextPageToken string
		Prefixes      []string
		Items         []struct {
			Name, Generation string
			Size             int64 `json:",string"`
			Updated          time.Time
		}
	}
	if err := json.NewDecoder(io.LimitReader(httpResponse.Body, maxPageBytes)).Decode(&response); err != nil {
		return listingPage{}, err
	}
	page := listingPage{prefixes: response.Prefixes, nextToken: response.NextPageToken}
	for _, item := range response.Items {
		page.objects = append(page.objects, objectMetadata{item.Name, item.Size, item.Updated, item.Generation})
	}
	return page, nil
}

func (s *googleStore) getObject(ctx context.Context, key string, offset int64) (*objectBody, error) {
	// Accepting gzip disables server-side decompression, which would invalidate byte offsets.
	header := http.Header{"Accept-Encoding": {"gzip"}}
	if offset > 0 {
		header.Set("Range", formatRangeHeader(offset))
	}
	response, err := s.sendRequest(ctx, s.objectsURL+"/"+url.PathEscape(key)+"?alt=media", header) //nolint:bodyclose // the caller closes the body
	if err != nil {
		return nil, err
	}
	modifiedTime, _ := http.ParseTime(response.Header.Get("Last-Modified"))
	metadata := objectMetadata{key, response.ContentLength, modifiedTime, response.Header.Get("X-Goog-Generation")}
	return &objectBody{response.Body, metadata, response.StatusCode == http.StatusPartialContent}, nil
}

// sendRequest sends a GET request and returns a successful response. The caller closes its body.
func (s *googleStore) sendRequest(ctx context.Context, rawURL string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rawURL, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	if s.tokenSource != nil {
		token, err := s.tokenSource.Token()
		if err != nil {
			return nil, err
		}
		token.SetAuthHeader(request)
	}
	response, err := httpClient.Do(request)
	if err != nil || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, err
	}
	defer response.Body.Close()
	var errorBody struct{ Error struct{ Message string } }
	// If the body is not JSON, only the status code is reported.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxPageBytes)).Decode(&errorBody)
	return nil, &statusError{status: response.StatusCode, message: errorBody.Error.Message}
}
