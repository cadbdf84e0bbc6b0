package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/bucket/buckettest"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

func forEachProvider(t *testing.T, test func(t *testing.T, server *buckettest.Server)) {
	t.Helper()
	for _, scheme := range []string{"s3", "gs", "azblob"} {
		t.Run(scheme, func(t *testing.T) { test(t, buckettest.New(t, scheme)) })
	}
}

func mustList(t *testing.T, rawURL string, options source.Options) []source.Object {
	t.Helper()
	objects, err := ListObjects(t.Context(), rawURL, &options)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func extractKeys(objects []source.Object) (keys []string) {
	for _, object := range objects {
		_, key, _ := strings.Cut(object.Name, buckettest.BucketName+"/")
		keys = append(keys, key)
	}
	return keys
}

func readObject(t *testing.T, object source.Object) ([]byte, error) {
	t.Helper()
	body, err := object.Open(t.Context())
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func TestURLMatchesObjectDirectoryOrPrefix(t *testing.T) {
	forEachProvider(t, func(t *testing.T, server *buckettest.Server) {
		for _, key := range []string{"day/a b+c=%41#é.log", "day/deep/b.log", "day/.hidden", "day/_SUCCESS", "day2/c.log", "one.log", "one.log.old"} {
			server.Put(key, []byte(key))
		}
		for prefix, expected := range map[string][]string{
			"one.log": {"one.log"},
			"day":     {"day/a b+c=%41#é.log", "day/deep/b.log"},
			"day2/":   {"day2/c.log"},
			"one":     {"one.log", "one.log.old"},
			"none":    nil,
		} {
			objects := mustList(t, server.URL(prefix), source.Options{})
			if actual := extractKeys(objects); !slices.Equal(actual, expected) {
				t.Fatalf("%s lists %q, expected %q", prefix, actual, expected)
			}
			for i, object := range objects {
				if actual, err := readObject(t, object); string(actual) != expected[i] || err != nil || object.Size != int64(len(actual)) || object.Version == "" {
					t.Errorf("object %+v: content %q, error %v", object, actual, err)
				}
			}
		}
	})
}

func TestTransientFailuresAreRetried(t *testing.T) {
	forEachProvider(t, func(t *testing.T, server *buckettest.Server) {
		const objectCount = 60
		content := func(i int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%d,", i), 100) }
		for i := range objectCount {
			server.Put(fmt.Sprintf("%03d", i), content(i))
		}
		server.InjectFaults(5)
		objects := mustList(t, server.URL(""), source.Options{})
		if len(objects) != objectCount {
			t.Fatalf("%d objects", len(objects))
		}
		for i, object := range objects {
			if actual, err := readObject(t, object); err != nil || !bytes.Equal(actual, content(i)) {
				t.Fatalf("object %s: content %q, error %v", object.Name, actual, err)
			}
		}
	})
}

func TestInterruptedDownloadResumes(t *testing.T) {
	const text = "0123456789abcdef"
	forEachProvider(t, func(t *testing.T, server *buckettest.Server) {
		server.Put("log", []byte(text))
		object := mustList(t, server.URL(""), source.Options{})[0]
		readWithInterruption := func(modifyRequest func(*http.Request)) ([]byte, error) {
			var interrupted atomic.Bool
			server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !interrupted.Swap(true) {
					buckettest.TruncateResponse(w, r, next)
				}
				modifyRequest(r)
				next.ServeHTTP(w, r)
			})
			return readObject(t, object)
		}
		actual, err := readWithInterruption(func(r *http.Request) {
			if rangeHeader := r.Header.Get("Range") + r.Header.Get("X-Ms-Range"); rangeHeader != "bytes=8-" {
				t.Errorf("resumed with Range %q, expected bytes=8-", rangeHeader)
			}
		})
		if string(actual) != text || err != nil {
			t.Errorf("resumed: %q, %v", actual, err)
		}
		actual, err = readWithInterruption(func(r *http.Request) { r.Header.Del("Range"); r.Header.Del("X-Ms-Range") })
		if string(actual) != text || err != nil {
			t.Errorf("from a server that ignores ranges: %q, %v", actual, err)
		}
		actual, err = readWithInterruption(func(*http.Request) { server.Put("log", []byte(strings.ToUpper(text))) })
		if err == nil || !strings.Contains(err.Error(), "changed while") {
			t.Errorf("modified object: %q, %v", actual, err)
		}
	})
}

func TestForbiddenErrorIsPermanentAndRedacted(t *testing.T) {
	forEachProvider(t, func(t *testing.T, server *buckettest.Server) {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) })
		_, err := ListObjects(t.Context(), server.URL("day/"), new(source.Options))
		if err == nil || !strings.Contains(err.Error(), "list and read permissions") || strings.Contains(err.Error(), buckettest.Signature) || len(server.Requests()) != 1 {
			t.Errorf("%v after %d requests", err, len(server.Requests()))
		}
	})
}

func TestPrefixesOutsidePeriodAreNotListed(t *testing.T) {
	layouts := map[string]string{
		"s3":     "AWSLogs/123/vpcflowlogs/eu-west-1/%s",
		"gs":     "compute.googleapis.com/vpc_flows/%s",
		"azblob": "flowLogResourceID=/A/B/%s/macAddress=00",
	}
	for scheme, layout := range layouts {
		t.Run(scheme, func(t *testing.T) {
			server := buckettest.New(t, scheme)
			dateLayout := "2006/01/02"
			if scheme == "azblob" {
				dateLayout = "y=2006/m=01/d=02"
			}
			dateOfDay := func(dayNumber int) time.Time { return time.Date(2025, 7, dayNumber, 12, 0, 0, 0, time.UTC) }
			key := func(dayNumber int) string {
				return fmt.Sprintf(layout, dateOfDay(dayNumber).Format(dateLayout)) + "/log"
			}
			for dayNumber := range 365 {
				server.Put(key(dayNumber), []byte("x"))
			}
			actual := extractKeys(mustList(t, server.URL(""), source.Options{Since: dateOfDay(300), Until: dateOfDay(301)}))
			if expected := []string{key(300), key(301)}; !slices.Equal(actual, expected) || len(server.Requests()) > 20 {
				t.Errorf("%d requests list %q, expected %q", len(server.Requests()), actual, expected)
			}
			if _, err := ListObjects(t.Context(), server.URL(""), &source.Options{Since: dateOfDay(400)}); !errors.Is(err, source.ErrOutsidePeriod) {
				t.Errorf("after the last day: %v", err)
			}
		})
	}
}

func TestInvalidURLs(t *testing.T) {
	server := buckettest.New(t, "s3")
	endpointQuery := "?endpoint=" + server.Endpoint
	for rawURL, expected := range map[string]string{
		"ftp://logs/a": "use s3://",
		"s3://key:hunter2@logs/a" + endpointQuery:         "come from the environment",
		"s3://logs/a" + endpointQuery + "&secret=hunter2": "unknown URL query parameter",
		"s3://logs/a" + endpointQuery + "&hunter2=%zz":    "NAME=VALUE",
		"s3://other/" + endpointQuery:                     "NoSuchBucket",
		"gs://logs/" + endpointQuery:                      "not sent over http://",
		"azblob://logs/" + endpointQuery:                  "not sent over http://",
		"azblob://logs/":                                  "AZURE_STORAGE_ACCOUNT",
	} {
		_, err := ListObjects(t.Context(), rawURL, new(source.Options))
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v, expected %q", rawURL, err, expected)
		}
	}
}

func TestStripSecrets(t *testing.T) {
	for path, expected := range map[string]string{
		"s3://logs/a?region=eu-west-1":                 "s3://logs/a?region=eu-west-1",
		"azblob://logs/a?sv=1&sig=x&storage_account=b": "azblob://logs/a?storage_account=b",
		"https://user:x@host/a?token=x":                "https://host/a",
	} {
		if actual := StripSecrets(path); actual != expected {
			t.Errorf("StripSecrets(%q) = %q, expected %q", path, actual, expected)
		}
	}
}

func TestDatedPrefixesArePrunedOnlyInFirehoseLayout(t *testing.T) {
	server := buckettest.New(t, "s3")
	since := time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	for day := range 400 {
		server.Put(since.AddDate(0, 0, -day).Format("firehose/2006/01/02/15/log"), []byte("x"))
	}
	server.Put("cases/2019/03/04/log", []byte("x"))
	keys := extractKeys(mustList(t, server.URL(""), source.Options{Since: since}))
	if expected := []string{"cases/2019/03/04/log", "firehose/2026/01/05/12/log"}; !slices.Equal(keys, expected) {
		t.Errorf("listed %q, expected %q", keys, expected)
	}
	// The root, four levels of cases and five of firehose.
	if requestCount := len(server.Requests()); requestCount != 10 {
		t.Errorf("%d requests, expected 10", requestCount)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	server := buckettest.New(t, "s3")
	server.Put("log", []byte("x"))
	refuseUnlessPaid := func(code string) {
		server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("X-Amz-Request-Payer") == "requester" {
				next.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		})
	}
	object := mustList(t, server.URL(""), source.Options{})[0]
	for code, expected := range map[string]string{"InvalidObjectState": "archive tier", "AccessDenied": "requester_pays=true"} {
		refuseUnlessPaid(code)
		if _, err := readObject(t, object); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s gives the error %v, expected %q", code, err, expected)
		}
	}
	content, err := readObject(t, mustList(t, server.URL("")+"&requester_pays=true", source.Options{})[0])
	if string(content) != "x" || err != nil {
		t.Errorf("with requester_pays: content %q, error %v", content, err)
	}
}
