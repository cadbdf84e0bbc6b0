package server

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/console"
)

// loadOpenAPISpec fetches and validates the OpenAPI document, and returns it with its operations
// keyed by route pattern.
func loadOpenAPISpec(t *testing.T, server *Server) (*openapi3.T, map[string]*openapi3.Operation) {
	document, err := openapi3.NewLoader().LoadFromData([]byte(sendRequest(t, server, "GET /api/v1/openapi.json").body))
	if err == nil {
		err = document.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	operations := make(map[string]*openapi3.Operation)
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			operations[method+" "+path] = operation
		}
	}
	return document, operations
}

// forbidAdditionalProperties recursively makes a schema reject undeclared fields.
func forbidAdditionalProperties(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	for _, property := range ref.Value.Properties {
		ref.Value.AdditionalProperties.Has = new(false)
		forbidAdditionalProperties(property)
	}
	forbidAdditionalProperties(ref.Value.Items)
}

func checkJSON(t *testing.T, description string, schema *openapi3.SchemaRef, text string) {
	t.Helper()
	var value any
	err := json.Unmarshal([]byte(text), &value)
	forbidAdditionalProperties(schema)
	if err == nil {
		err = schema.Value.VisitJSON(value)
	}
	if err != nil {
		t.Errorf("%s: %.400v", description, err)
	}
}

func TestResponsesMatchOpenAPISpec(t *testing.T) {
	service := newFakeService(t, "text", 3)
	server := service.startServer(t)
	_, operations := loadOpenAPISpec(t, server)
	patterns := slices.Sorted(maps.Keys(operations))
	handlers := server.listAPIHandlers()
	handlers["GET /healthz"] = nil
	if diff := cmp.Diff(patterns, slices.Sorted(maps.Keys(handlers))); diff != "" {
		t.Fatalf("routes differ (-documented +served):\n%s", diff)
	}

	pathReplacer := strings.NewReplacer("incidents/{id}", "incidents/"+formatIncidentID(0),
		"sequences/{id}", "sequences/"+formatIncidentID(1), "users/{name}/role", "users/kept/role", "{id}", "7", "{address}",
		"10.0.1.20", "{version}", "1", "{name}", "ours")
	const rule = ` {"reason":"ours","conditions":{"port":["22"]},"expires":"2027-06-30"}`
	requestSuffixes := map[string]string{
		"GET /api/v1/incidents":                  "?limit=2",
		"POST /api/v1/incidents/{id}/triage":     ` {"action":"confirm","class":"mirai","note":"seen before"}`,
		"POST /api/v1/suppressions":              rule,
		"POST /api/v1/suppressions/preview":      rule,
		"POST /api/v1/suppressions/{id}/preview": rule,
		"POST /api/v1/suppressions/{id}/replace": rule,
		"POST /api/v1/users":                     ` {"name":"new","role":"viewer"}`,
		"POST /api/v1/users/{name}/role":         ` {"role":"analyst"}`,
	}
	for _, path := range []string{"indicators", "indicators/preview", "rules", "rules/preview"} {
		requestSuffixes["POST /api/v1/"+path] = ` {"name":"ours","text":"text"}`
	}
	for _, pattern := range patterns {
		operation := operations[pattern]
		requestLine := pathReplacer.Replace(pattern) + requestSuffixes[pattern]
		if operation.RequestBody != nil {
			checkJSON(t, requestLine, operation.RequestBody.Value.Content.Get("application/json").Schema,
				requestSuffixes[pattern])
		}
		if operation.Security == nil {
			anonymousRequest := newRequest(t, server, requestLine)
			anonymousRequest.Header.Del("Authorization")
			if actual := doRequest(t, anonymousRequest); actual.status == 401 {
				checkJSON(t, requestLine, operation.Responses.Default().Value.Content.Get("application/json").Schema, actual.body)
			} else {
				t.Errorf("%s: status %d without the token, expected 401", requestLine, actual.status)
			}
		}
		if operation.OperationID == "streamEvents" {
			continue // the stream does not end, and has a separate test
		}
		actual := sendRequest(t, server, requestLine)
		response := operation.Responses.Status(actual.status)
		if response == nil {
			t.Errorf("%s: undocumented status %d: %s", requestLine, actual.status, actual.body)
			continue
		}
		switch mediaType := actual.header.Get("Content-Type"); {
		case actual.body == "" && len(response.Value.Content) == 0:
		case response.Value.Content.Get(mediaType) == nil:
			t.Errorf("%s: undocumented media type %q", requestLine, mediaType)
		case mediaType == "application/json":
			checkJSON(t, requestLine, response.Value.Content.Get(mediaType).Schema, actual.body)
		}
	}
	expected := []string{
		"remove 7", "confirm as mirai: seen before", "retrain", "activate 1",
		"suppress 0 map[port:[22]] until 2027-07-01T00:00:00Z", "suppress 7 map[port:[22]] until 2027-07-01T00:00:00Z",
	}
	if diff := cmp.Diff(expected, service.calls); diff != "" {
		t.Errorf("service calls differ (-expected +actual):\n%s", diff)
	}
}

func TestOpenAPISpecListsAllParametersAndKinds(t *testing.T) {
	server := newFakeService(t, "text", 0).startServer(t)
	document, operations := loadOpenAPISpec(t, server)
	for _, requestLine := range []string{"GET /api/v1/incidents", "GET /api/v1/audit", "GET /api/v1/flows", "GET /api/v1/traffic"} {
		var names []string
		for _, parameter := range operations[requestLine].Parameters {
			names = append(names, parameter.Value.Name)
		}
		slices.Sort(names)
		actual := sendRequest(t, server, requestLine+"?unknown=1")
		if !strings.Contains(actual.body, "use "+strings.Join(names, ", ")+`"`) {
			t.Errorf("%s: documented parameters %v do not match the error %s", requestLine, names, actual.body)
		}
	}
	kinds := document.Components.Schemas["Kind"].Value.Enum
	if !slices.EqualFunc(kinds, detect.Kinds(), func(name any, kind finding.Kind) bool { return name == string(kind) }) {
		t.Errorf("documented kinds %v differ from the detectors' kinds", kinds)
	}
}

// findUndocumentedFields returns the JSON fields of goType that schema lacks.
func findUndocumentedFields(goType reflect.Type, schema *openapi3.Schema) (missing []string) {
	switch goType.Kind() {
	case reflect.Pointer:
		return findUndocumentedFields(goType.Elem(), schema)
	case reflect.Slice:
		return findUndocumentedFields(goType.Elem(), schema.Items.Value)
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(goType) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if property := schema.Properties[name]; property != nil {
				missing = append(missing, findUndocumentedFields(field.Type, property.Value)...)
			} else if field.IsExported() && !field.Anonymous && name != "-" {
				missing = append(missing, goType.Name()+"."+field.Name)
			}
		}
	}
	return missing
}

// Responses omit empty fields, so this test compares the Go types with the schemas.
func TestOpenAPISpecListsOptionalFields(t *testing.T) {
	document, _ := loadOpenAPISpec(t, new(fakeService).startServer(t))
	for name, goType := range map[string]reflect.Type{
		"Incident": reflect.TypeFor[incidentDetail](), "HostActivity": reflect.TypeFor[live.Host](),
		"Health":   reflect.TypeFor[console.Health](),
		"Baseline": reflect.TypeFor[live.Baseline](), "Suppression": reflect.TypeFor[store.Suppression](),
	} {
		if missing := findUndocumentedFields(goType, document.Components.Schemas[name].Value); missing != nil {
			t.Errorf("schema %s in openapi.yaml lacks the fields %v", name, missing)
		}
	}
}
