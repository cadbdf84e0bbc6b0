package server

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

const injectedMarkup = `"'></textarea></title><img src=x onerror=alert(1)>`

var linkPattern = regexp.MustCompile(`(?:href|src)="([^"]*)"`)

// removePeriod returns target without since and until, which would multiply the pages to crawl.
func removePeriod(target *url.URL) *url.URL {
	values := target.Query()
	values.Del("since")
	values.Del("until")
	return &url.URL{Path: target.Path, RawQuery: values.Encode()}
}

// crawlPages fetches every page and asset that is reachable from the paths in queue, and returns
// the HTML pages by path.
func crawlPages(t *testing.T, server *Server, queue ...string) map[string]string {
	pages := make(map[string]string)
	seenSet := make(map[string]bool)
	for ; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if seenSet[path] {
			continue
		}
		seenSet[path] = true
		actual := sendRequest(t, server, "GET "+path)
		if actual.status != 200 {
			t.Errorf("%s: status %d: %s", path, actual.status, actual.body)
		}
		anonymousRequest := newRequest(t, server, "GET "+path)
		anonymousRequest.Header.Del("Authorization")
		if doRequest(t, anonymousRequest).status != 401 {
			t.Errorf("%s does not require authentication", path)
		}
		if !strings.HasPrefix(actual.header.Get("Content-Type"), "text/html") {
			continue
		}
		pages[path] = actual.body
		baseURL, _ := url.Parse(path)
		for _, link := range linkPattern.FindAllStringSubmatch(actual.body, -1) {
			if target, err := baseURL.Parse(html.UnescapeString(link[1])); err == nil && target.Host == "" {
				queue = append(queue, removePeriod(target).RequestURI())
			} else if !strings.HasPrefix(link[0], `href="https://attack.mitre.org/`) {
				t.Errorf("%s has the external link %s", path, link[0])
			}
		}
	}
	return pages
}

func TestAllLinkedPagesEscapeUserText(t *testing.T) {
	server := newFakeService(t, injectedMarkup+"\u202e", 3).startServer(t)
	pages := crawlPages(t, server, "/", "/metrics", "/hosts/10.0.1.20", "/hosts/2001:db8::9", "/explore?group_by=dst_workload,src",
		"/incidents/"+formatIncidentID(0),
		"/incidents?limit=1&q="+url.QueryEscape(injectedMarkup))
	for path, page := range pages {
		for _, forbidden := range []string{"<img", "\u202e", " style=", "ZgotmplZ", "NaN", "0001-01-01", "%!"} {
			if strings.Contains(page, forbidden) {
				t.Errorf("%s contains %q", path, forbidden)
			}
		}
	}
	for path, expectedTexts := range map[string][]string{
		"/": {"edge-2", `dot high">Stale`, "1,250 records/s"},
		"/incidents/" + formatIncidentID(0): {
			"Hidden by a suppression: " + injectedMarkup, "Confirmed as " + injectedMarkup, `value="2001:db8::9"`,
			"Also on this host", `name="conditions.vpc" value="` + injectedMarkup, `name="conditions.account" value="` + injectedMarkup,
		},
		"/hosts/10.0.1.20":                  {"<dd>" + injectedMarkup, "tcp/22", "did not answer: edge-2"},
		"/hosts/2001:db8::9":                {"All 3"},
		"/sequences":                        {"Intrusion on " + injectedMarkup},
		"/sequences/" + formatIncidentID(1): {"3 incidents", "Account " + injectedMarkup},
		"/users":                            {"Revoke oidc:" + injectedMarkup, "Single sign-on"},
		"/audit":                            {"note <b>" + injectedMarkup},
		"/explore":                          {"did not answer: edge-2", injectedMarkup},
		"/map":                              {"did not answer: edge-2", "Internet → " + injectedMarkup},
		"/exposure":                         {"did not answer: edge-2", injectedMarkup},
		"/inputs":                           {"Sensor edge-2 is stale", "2 skipped: " + injectedMarkup, "4 files in total"},
		"/model":                            {"Roll back", "/api/v1/model/versions/1/activate", "Classes: " + injectedMarkup},
		"/suppressions":                     {"<b>" + injectedMarkup, "Expired"},
		"/indicators?edit=ours":             {"1 skipped: " + injectedMarkup},
		"/rules?edit=ours":                  {"<code>" + injectedMarkup},
	} {
		for _, expected := range expectedTexts {
			if !strings.Contains(html.UnescapeString(pages[path]), expected) {
				t.Errorf("%s does not contain %q", path, expected)
			}
		}
	}
}

func TestEmptyServiceShowsCoverageWarning(t *testing.T) {
	database, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = database.Close() })
	service, err := live.New(t.Context(), database, live.Options{})
	if err != nil {
		t.Fatal(err)
	}
	pages := crawlPages(t, startServer(t, Settings{}, Options{Service: service}), "/")
	if !strings.Contains(pages["/"], "is inconclusive") || !strings.Contains(pages["/model"], "Learning the baseline") {
		t.Errorf("%s\n%s", pages["/"], pages["/model"])
	}
}
