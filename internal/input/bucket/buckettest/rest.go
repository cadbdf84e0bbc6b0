package buckettest

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/johannesboyne/gofakes3"
)

// pageSize is small so that most listings span several pages.
const pageSize = 50

// listPage returns one page of objects and prefixes. token holds the last name of the previous
// page. The first page is empty, which the real services also permit.
func (s *Server) listPage(prefix, delimiter, token string) (objects []*gofakes3.Content, prefixes []string, next string) {
	if token == "" {
		return nil, nil, ">"
	}
	listing, err := s.objects.ListBucket(BucketName, &gofakes3.Prefix{}, gofakes3.ListBucketPage{})
	if err != nil {
		s.tb.Error(err)
	}
	lastName := token[1:]
	for _, object := range listing.Contents {
		rest, hasPrefix := strings.CutPrefix(object.Key, prefix)
		name := object.Key
		directory, _, isNested := strings.Cut(rest, "/")
		isNested = isNested && delimiter != ""
		if isNested {
			name = prefix + directory + "/"
		}
		switch {
		case !hasPrefix || name <= lastName:
			continue
		case len(objects)+len(prefixes) == pageSize:
			return objects, prefixes, ">" + lastName
		case isNested:
			prefixes = append(prefixes, name)
		default:
			objects = append(objects, object)
		}
		lastName = name
	}
	return objects, prefixes, ""
}

// serveObject writes the requested object, with its version in header, and reports whether the
// object exists.
func (s *Server) serveObject(w http.ResponseWriter, r *http.Request, header, quote string) bool {
	object, err := s.objects.GetObject(BucketName, r.PathValue("key"), nil)
	if err != nil {
		return false
	}
	content, _ := io.ReadAll(object.Contents)
	w.Header().Set(header, quote+hex.EncodeToString(object.Hash)+quote)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	return true
}

func (s *Server) newGoogleHandler() http.Handler {
	mux := http.NewServeMux()
	writeNotFound := func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"code":404,"message":"It does not exist."}}`, http.StatusNotFound)
	}
	mux.HandleFunc("/", writeNotFound)
	mux.HandleFunc("GET /storage/v1/b/"+BucketName+"/o/{key}", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("alt") != "media" || !s.serveObject(w, r, "X-Goog-Generation", "") {
			writeNotFound(w, r)
		}
	})
	mux.HandleFunc("GET /storage/v1/b/"+BucketName+"/o", func(w http.ResponseWriter, r *http.Request) {
		objects, prefixes, next := s.listPage(r.FormValue("prefix"), r.FormValue("delimiter"), r.FormValue("pageToken"))
		var items []map[string]string
		for _, object := range objects {
			items = append(items, map[string]string{
				"name":       object.Key,
				"size":       strconv.FormatInt(object.Size, 10),
				"generation": strings.Trim(object.ETag, `"`),
				"updated":    object.LastModified.Format(time.RFC3339Nano),
			})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"items": items, "prefixes": prefixes, "nextPageToken": next})
	})
	return mux
}

func (s *Server) newAzureHandler() http.Handler {
	mux := http.NewServeMux()
	writeError := func(w http.ResponseWriter, status int, code string) {
		w.Header().Set("X-Ms-Error-Code", code)
		http.Error(w, "\uFEFF<?xml version=\"1.0\" encoding=\"utf-8\"?><Error><Code>"+code+"</Code><Message>No.\nRequestId:1</Message></Error>", status)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { writeError(w, http.StatusNotFound, "ContainerNotFound") })
	mux.HandleFunc("GET /"+BucketName+"/{key...}", func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Range", r.Header.Get("X-Ms-Range"))
		if !s.serveObject(w, r, "ETag", `"`) {
			writeError(w, http.StatusNotFound, "BlobNotFound")
		}
	})
	mux.HandleFunc("GET /"+BucketName, func(w http.ResponseWriter, r *http.Request) {
		objects, prefixes, next := s.listPage(r.FormValue("prefix"), r.FormValue("delimiter"), r.FormValue("marker"))
		fmt.Fprint(w, "\uFEFF", `<?xml version="1.0" encoding="utf-8"?><EnumerationResults><Blobs>`)
		for _, object := range objects {
			fmt.Fprintf(w, "<Blob><Name>%s</Name><Properties><Last-Modified>%s</Last-Modified><Etag>%s</Etag><Content-Length>%d</Content-Length></Properties></Blob>",
				html.EscapeString(object.Key), object.LastModified.UTC().Format(http.TimeFormat), strings.Trim(object.ETag, `"`), object.Size)
		}
		for _, directory := range prefixes {
			fmt.Fprintf(w, "<BlobPrefix><Name>%s</Name></BlobPrefix>", html.EscapeString(directory))
		}
		fmt.Fprintf(w, "</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", html.EscapeString(next))
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("sig") != Signature && r.Header.Get("Authorization") == "" || r.Header.Get("X-Ms-Version") == "" {
			writeError(w, http.StatusForbidden, "AuthenticationFailed")
			return
		}
		mux.ServeHTTP(w, r)
	})
}
