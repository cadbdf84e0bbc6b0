package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

// store accesses one bucket. Each call makes a single attempt. It is safe for concurrent use.
type store interface {
	// listPage returns the page for token, which is empty for the first page. Keys that contain a
	// non-empty delimiter after prefix are returned as prefixes.
	listPage(ctx context.Context, prefix, delimiter, token string) (listingPage, error)
	// getObject returns an object's stored bytes, starting at offset if the server supports range
	// requests.
	getObject(ctx context.Context, key string, offset int64) (*objectBody, error)
}

type listingPage struct {
	objects   []objectMetadata
	prefixes  []string
	nextToken string
}

type objectMetadata struct {
	key      string
	size     int64
	modified time.Time
	version  string
}

// objectBody is a response body with its metadata. size is the response length, or negative if
// unknown.
type objectBody struct {
	io.ReadCloser
	objectMetadata
	// isPartial reports that the body starts at the requested offset.
	isPartial bool
}

// provider describes the cloud provider of a URL scheme.
type provider struct {
	open func(ctx context.Context, bucket string, query url.Values) (store, error)
	// parameters lists the allowed query parameters. None is secret.
	parameters []string
}

var providers = map[string]provider{
	"s3":     {openS3, []string{"anonymous", "endpoint", "profile", "region", "requester_pays", "use_path_style"}},
	"gs":     {openGoogle, []string{"anonymous", "endpoint"}},
	"azblob": {openAzure, azureParameters},
}

type location struct {
	scheme, bucket, key string
	query               url.Values
}

// parseLocation parses a bucket URL. The key is not percent-decoded, which matches the
// providers' own tools.
func parseLocation(rawURL string) (target location, err error) {
	rawURL, query, _ := strings.Cut(rawURL, "?")
	scheme, rest, _ := strings.Cut(rawURL, "://")
	target.scheme = strings.ToLower(scheme)
	target.bucket, target.key, _ = strings.Cut(rest, "/")
	if _, isKnown := providers[target.scheme]; !isKnown {
		return target, fmt.Errorf("unsupported scheme %s://; use s3://, gs:// or azblob://, or pipe the file to standard input (-)", target.scheme)
	}
	if target.bucket == "" || strings.ContainsAny(target.bucket, ":@") {
		return target, errors.New("invalid bucket URL: expected SCHEME://BUCKET/PREFIX; credentials come from the environment")
	}
	target.query, err = parseQuery(query)
	if err != nil {
		return target, err
	}
	if target.query.Has("endpoint") {
		endpoint, err := url.Parse(target.query.Get("endpoint"))
		if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.User != nil || endpoint.RawQuery != "" {
			return target, errors.New("invalid endpoint: expected http://HOST or https://HOST, with no password or query")
		}
	}
	return target, nil
}

// parseQuery parses query, preserving "+", which occurs in base64 signatures.
func parseQuery(query string) (url.Values, error) {
	values, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	if err != nil { // err would include the query
		return nil, errors.New("invalid URL query: expected NAME=VALUE&NAME=VALUE")
	}
	return values, nil
}

// openStore returns a store for the bucket. A store holds only idle connections, so it needs no
// Close.
func (l location) openStore(ctx context.Context) (store, error) {
	cloudProvider := providers[l.scheme]
	hasSignature := l.scheme == "azblob" && l.query.Has("sig")
	for name := range l.query {
		if !hasSignature && !slices.Contains(cloudProvider.parameters, name) {
			return nil, fmt.Errorf("unknown URL query parameter; expected one of %s", strings.Join(cloudProvider.parameters, ", "))
		}
	}
	return cloudProvider.open(ctx, l.bucket, l.query)
}

// StripSecrets returns path without credentials, keeping the query parameters that locate the
// bucket.
func StripSecrets(path string) string {
	target, err := parseLocation(path)
	if err != nil {
		return source.RedactURLs(path)
	}
	maps.DeleteFunc(target.query, func(name string, _ []string) bool {
		return !slices.Contains(providers[target.scheme].parameters, name)
	})
	path, _, _ = strings.Cut(path, "?")
	return strings.TrimSuffix(path+"?"+target.query.Encode(), "?")
}
