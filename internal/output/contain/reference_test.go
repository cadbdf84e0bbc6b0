package contain_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"math"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// schema is the subset of JSON Schema that the four references need.
type schema struct {
	Ref                  string             `json:"$ref"`
	AllOf                []*schema          `json:"allOf"`
	Type                 string             `json:"type"`
	Enum                 []any              `json:"enum"`
	Items                *schema            `json:"items"`
	Properties           map[string]*schema `json:"properties"`
	AdditionalProperties *schema            `json:"additionalProperties"`
	Required             []string           `json:"required"`
}

// reference holds the schemas of one API by name.
type reference map[string]*schema

// validate returns the first way in which value, decoded from JSON, violates expected. Undeclared fields are violations.
func (r reference) validate(expected *schema, value any) error {
	switch {
	case expected == nil:
		return fmt.Errorf("%v is not declared", value)
	case expected.Ref != "":
		return r.validate(r[path.Base(expected.Ref)], value)
	case len(expected.AllOf) == 1:
		return r.validate(expected.AllOf[0], value)
	case expected.Enum != nil && !slices.Contains(expected.Enum, value):
		return fmt.Errorf("%v is not one of %v", value, expected.Enum)
	}
	var actualType string
	switch value := value.(type) {
	case bool:
		actualType = "boolean"
	case string:
		actualType = "string"
	case float64:
		actualType = map[bool]string{true: "integer", false: "number"}[value == math.Trunc(value)]
	case []any:
		actualType = "array"
		for _, item := range value {
			if err := r.validate(expected.Items, item); err != nil {
				return err
			}
		}
	case map[string]any:
		actualType = "object"
		if err := r.validateFields(expected, value); err != nil {
			return err
		}
	}
	if expected.Type != "" && expected.Type != actualType {
		return fmt.Errorf("%v has type %s, expected %s", value, actualType, expected.Type)
	}
	return nil
}

func (r reference) validateFields(expected *schema, fields map[string]any) error {
	for _, name := range expected.Required {
		if fields[name] == nil {
			return fmt.Errorf("required field %s is missing", name)
		}
	}
	for name, value := range fields {
		fieldSchema := expected.Properties[name]
		if fieldSchema == nil {
			fieldSchema = expected.AdditionalProperties
		}
		if err := r.validate(fieldSchema, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// readModuleFile reads a file of the module in testdata/schema_modules.txt that contains
// moduleName. It skips the test if the module cache lacks that module.
func readModuleFile(t *testing.T, moduleName, name string) []byte {
	t.Helper()
	modules := strings.Fields(string(must(os.ReadFile("testdata/schema_modules.txt"))))
	module := modules[slices.IndexFunc(modules, func(module string) bool { return strings.Contains(module, moduleName) })]
	command := exec.Command("go", "mod", "download", "-json", module)
	command.Dir = t.TempDir()
	command.Env = append(os.Environ(), "GOPROXY=off", "GOSUMDB=off")
	output, err := command.Output()
	if err != nil {
		t.Skipf("the reference is not in the module cache: run 'go mod download %s' outside the module", module)
	}
	return must(os.ReadFile(filepath.Join(decodeJSON[struct{ Dir string }](output).Dir, name)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decodeJSON[T any](text []byte) (value T) {
	return must(value, json.Unmarshal(text, &value))
}

func loadKubernetesReference(t *testing.T) reference {
	text := readModuleFile(t, "kubernetes", "api/openapi-spec/v3/apis__networking.k8s.io__v1_openapi.json")
	return decodeJSON[struct{ Components struct{ Schemas reference } }](text).Components.Schemas
}

func loadGoogleReference(t *testing.T) reference {
	document := decodeJSON[struct{ Schemas map[string]json.RawMessage }](readModuleFile(t, "google", "compute/v1/compute-api.json"))
	return reference{"Firewall": decodeJSON[*schema](document.Schemas["Firewall"])}
}

// loadEC2Reference converts the model from which the AWS CLI and SDKs are generated.
func loadEC2Reference(t *testing.T) reference {
	type member struct{ Shape string }
	model := decodeJSON[struct {
		Shapes map[string]struct {
			Type     string
			Enum     []any
			Required []string
			Members  map[string]member
			Member   member
		}
	}](readModuleFile(t, "aws", "models/apis/ec2/2016-11-15/api-2.json"))
	jsonTypes := map[string]string{"structure": "object", "list": "array", "string": "string", "integer": "integer", "boolean": "boolean"}
	schemas := make(reference)
	for name, shape := range model.Shapes {
		converted := &schema{
			Type: jsonTypes[shape.Type], Enum: shape.Enum, Required: shape.Required,
			Items: &schema{Ref: shape.Member.Shape}, Properties: make(map[string]*schema),
		}
		for memberName, member := range shape.Members {
			converted.Properties[memberName] = &schema{Ref: member.Shape}
		}
		schemas[name] = converted
	}
	return schemas
}

// loadAzureReference converts the Go types that Microsoft generates from its REST specification.
func loadAzureReference(t *testing.T) reference {
	schemas := reference{"string": {Type: "string"}, "int32": {Type: "integer"}}
	constantPattern := regexp.MustCompile(`(?m)^\t\w+ +(\w+) = "(.*)"$`)
	for _, match := range constantPattern.FindAllStringSubmatch(string(readModuleFile(t, "armnetwork", "constants.go")), -1) {
		if schemas[match[1]] == nil {
			schemas[match[1]] = &schema{Type: "string"}
		}
		schemas[match[1]].Enum = append(schemas[match[1]].Enum, match[2])
	}
	file := must(parser.ParseFile(token.NewFileSet(), "", readModuleFile(t, "armnetwork", "models.go"), parser.ParseComments))
	for node := range ast.Preorder(file) {
		if declaration, isType := node.(*ast.TypeSpec); isType {
			if structure, isStruct := declaration.Type.(*ast.StructType); isStruct {
				schemas[declaration.Name.Name] = convertAzureStruct(structure)
			}
		}
	}
	return schemas
}

func convertAzureStruct(structure *ast.StructType) *schema {
	converted := &schema{Type: "object", Properties: make(map[string]*schema)}
	for _, field := range structure.Fields.List {
		name := strings.ToLower(field.Names[0].Name[:1]) + field.Names[0].Name[1:]
		typeName := types.ExprString(field.Type)
		converted.Properties[name] = &schema{Ref: strings.TrimLeft(typeName, "[]*")}
		if strings.HasPrefix(typeName, "[]") {
			converted.Properties[name] = &schema{Type: "array", Items: converted.Properties[name]}
		}
		if strings.HasPrefix(field.Doc.Text(), "REQUIRED") {
			converted.Required = append(converted.Required, name)
		}
	}
	return converted
}
