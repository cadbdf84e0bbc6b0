package bucket

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/input/bucket/buckettest"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// expectCredentials checks that an object can be listed and read, and that every request's
// credentials contain expected.
func expectCredentials(t *testing.T, server *buckettest.Server, rawURL, expected string) {
	t.Helper()
	server.Put("log", []byte("text"))
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if actual := r.Header.Get("Authorization") + r.URL.RawQuery; !strings.Contains(actual, expected) {
			t.Errorf("a request has %q, expected %q", actual, expected)
		}
		next.ServeHTTP(w, r)
	})
	if actual, err := readObject(t, mustList(t, rawURL, source.Options{})[0]); string(actual) != "text" {
		t.Errorf("read %q, %v", actual, err)
	}
}

func setCredentialsFile(t *testing.T, variable, content string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "credentials")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(variable, path)
}

func TestAWSCredentials(t *testing.T) {
	server := buckettest.New(t, "s3")
	expectCredentials(t, server, server.URL(""), "AWS4-HMAC-SHA256 Credential=test/")
	setCredentialsFile(t, "AWS_SHARED_CREDENTIALS_FILE", "[audit]\naws_access_key_id=auditor\naws_secret_access_key=test\n")
	expectCredentials(t, server, server.URL("")+"&profile=audit", "Credential=auditor/")
	t.Setenv("AWS_ENDPOINT_URL_S3", server.Endpoint)
	expectCredentials(t, server, "s3://logs?region=eu-west-3", "/eu-west-3/s3/")
}

func TestBucketRegionRedirectIsFollowed(t *testing.T) {
	server := buckettest.New(t, "s3")
	server.Put("log", []byte("text"))
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/ap-south-1/") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", "ap-south-1")
		w.WriteHeader(http.StatusMovedPermanently)
	})
	if actual, err := readObject(t, mustList(t, server.URL(""), source.Options{})[0]); string(actual) != "text" {
		t.Errorf("read %q, %v", actual, err)
	}
}

func TestAzureCredentials(t *testing.T) {
	server := buckettest.New(t, "azblob")
	rawURL := "azblob://logs?endpoint=" + server.Endpoint
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=first;AccountKey=dGVzdA==;BlobEndpoint="+server.Endpoint)
	expectCredentials(t, server, "azblob://logs", "SharedKey first:")
	t.Setenv("AZURE_STORAGE_ACCOUNT", "second")
	t.Setenv("AZURE_STORAGE_KEY", "dGVzdA==")
	expectCredentials(t, server, rawURL, "SharedKey second:")
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "?sv=1&sig="+buckettest.Signature)
	expectCredentials(t, server, rawURL, "sig="+buckettest.Signature)
	if _, err := ListObjects(t.Context(), rawURL+"&storage_account=third", new(source.Options)); err == nil {
		t.Error("one account's secrets were sent to another")
	}
}

func TestGoogleCredentials(t *testing.T) {
	server := buckettest.New(t, "gs")
	tokenServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"for-%s","expires_in":3600}`, r.FormValue("refresh_token"))
	}))
	defer tokenServer.Close()
	setCredentialsFile(t, "GOOGLE_APPLICATION_CREDENTIALS",
		`{"type":"authorized_user","client_id":"a","client_secret":"b","refresh_token":"test","token_uri":"`+tokenServer.URL+`"}`)
	backendURL, _ := url.Parse(server.Endpoint)
	tlsProxy := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(backendURL))
	defer tlsProxy.Close()
	defer func(originalClient *http.Client) { httpClient = originalClient }(httpClient)
	httpClient = tlsProxy.Client()
	expectCredentials(t, server, "gs://logs?endpoint="+tlsProxy.URL, "Bearer for-test")
}
