// Package buckettest serves buckets on the loopback interface, for tests.
package buckettest

import (
	"bytes"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// BucketName is the name of a Server's only bucket or container.
const BucketName = "logs"

// Server emulates one provider's bucket. S3 uses gofakes3; the Google and Azure handlers are in
// this package.
type Server struct {
	// Endpoint is the server's base URL.
	Endpoint string
	// Clock supplies the objects' modification times.
	Clock gofakes3.TimeSourceAdvancer

	tb            testing.TB
	scheme, query string
	objects       *s3mem.Backend
	handler       http.Handler

	mu        sync.Mutex
	requests  []string
	intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

// Environment returns environment variables that set static keys and stop the provider libraries
// from using local credentials or metadata services.
func Environment() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "", "AWS_REGION": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"GOOGLE_APPLICATION_CREDENTIALS": os.DevNull, "STORAGE_EMULATOR_HOST": "",
		"AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential", "AZURE_TENANT_ID": "", "AZURE_STORAGE_CONNECTION_STRING": "",
		"AZURE_STORAGE_ACCOUNT": "", "AZURE_STORAGE_KEY": "", "AZURE_STORAGE_SAS_TOKEN": "",
	}
}

// Signature is the shared access signature in an Azure server's URLs.
const Signature = "c2VjcmV0"

// New starts a server for "s3", "gs" or "azblob" URLs, and sets the [Environment].
func New(tb testing.TB, scheme string) *Server {
	tb.Helper()
	for name, value := range Environment() {
		tb.Setenv(name, value)
	}
	clock := gofakes3.FixedTimeSource(time.Now())
	bucketServer := &Server{Clock: clock, tb: tb, scheme: scheme, objects: s3mem.New(s3mem.WithTimeSource(clock))}
	if err := bucketServer.objects.CreateBucket(BucketName); err != nil {
		tb.Fatal(err)
	}
	switch scheme {
	case "s3":
		bucketServer.handler = gofakes3.New(bucketServer.objects).Server()
	case "gs":
		bucketServer.handler = bucketServer.newGoogleHandler()
		bucketServer.query = "&anonymous=true"
	default:
		bucketServer.handler = bucketServer.newAzureHandler()
		bucketServer.query = "&sv=2022-11-02&sig=" + Signature
	}
	server := httptest.NewServer(http.HandlerFunc(bucketServer.serveRequest))
	tb.Cleanup(server.Close)
	bucketServer.Endpoint = server.URL
	return bucketServer
}

// URL returns the bucket URL for key, which may be a prefix.
func (s *Server) URL(key string) string {
	return s.scheme + "://" + BucketName + "/" + key + "?endpoint=" + s.Endpoint + s.query
}

// Put stores an object.
func (s *Server) Put(key string, content []byte) {
	s.tb.Helper()
	if _, err := s.objects.PutObject(BucketName, key, map[string]string{}, bytes.NewReader(content), int64(len(content)), nil); err != nil {
		s.tb.Error(err)
	}
}

// Requests returns the path and query of each request received.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[:len(s.requests):len(s.requests)]
}

// Intercept routes subsequent requests through intercept. A nil intercept restores the default
// handler.
func (s *Server) Intercept(intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.URL.RequestURI())
	intercept := s.intercept
	s.mu.Unlock()
	if intercept == nil {
		s.handler.ServeHTTP(w, r)
	} else {
		intercept(w, r, s.handler)
	}
}

// InjectFaults makes about one in faultInterval requests fail, using four failure modes. The
// first URI always fails, and no URI fails more than three times.
func (s *Server) InjectFaults(faultInterval uint32) {
	var mu sync.Mutex
	attemptsByURI := make(map[string]int)
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		attemptsByURI[r.RequestURI]++
		attempt := attemptsByURI[r.RequestURI]
		isFirstURI := len(attemptsByURI) == 1
		mu.Unlock()
		switch hash := crc32.ChecksumIEEE([]byte(strconv.Itoa(attempt) + r.RequestURI)); {
		case attempt > 3, hash%faultInterval != 0 && !isFirstURI:
			next.ServeHTTP(w, r)
		case hash/faultInterval%4 == 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		case hash/faultInterval%4 == 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case hash/faultInterval%4 == 2:
			panic(http.ErrAbortHandler)
		default:
			TruncateResponse(w, r, next)
		}
	})
}

// TruncateResponse sends half of the response body and aborts the connection.
func TruncateResponse(w http.ResponseWriter, r *http.Request, next http.Handler) {
	recorder := httptest.NewRecorder()
	next.ServeHTTP(recorder, r)
	for name, values := range recorder.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(recorder.Code)
	_, _ = w.Write(recorder.Body.Bytes()[:recorder.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}
