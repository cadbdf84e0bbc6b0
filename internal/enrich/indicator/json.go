package indicator

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
)

var (
	// jsonArrayPattern tells a JSON array from a list that begins with a bracketed IPv6 address.
	jsonArrayPattern = regexp.MustCompile(`^\[\s*[{"\]]`)
	// stixComparisonPattern matches the comparisons of a STIX pattern that name a host, and captures their operands.
	stixComparisonPattern = regexp.MustCompile(`(?:(?:ipv[46]-addr|domain-name|url):|network-traffic:(?:src|dst)_ref\.|` +
		`domain-name:resolves_to_refs\[[^\]]*\]\.)value[\s\pZ]*(?:=|ISSUBSET|IN)[\s\pZ]*('(?:[^'\\]|\\.)*'|\([^)]*\))`)
	stixStringPattern = regexp.MustCompile(`'((?:[^'\\]|\\.)*)'`)

	// networkTypes holds the STIX observable types and the MISP attribute types whose value names a host.
	networkTypes = []string{"ipv4-addr", "ipv6-addr", "domain-name", "url", "ip-src", "ip-dst", "ip", "domain", "hostname"}

	errUnknownJSON = errors.New("this JSON is not a STIX 2.1 bundle, a MISP event or a list of strings")
)

// node is the union of the STIX and MISP objects that contain or are indicators.
type node struct {
	Type  string `json:"type"`
	Value any    `json:"value"`

	Objects    nodeList `json:"objects"`
	Pattern    string   `json:"pattern"`
	Revoked    bool     `json:"revoked"`
	ValidUntil string   `json:"valid_until"`

	Response    nodeList `json:"response"`
	Events      nodeList `json:"Event"`
	MISPObjects nodeList `json:"Object"`
	Attributes  nodeList `json:"Attribute"`
	// IsForDetection and Deleted are booleans, or "0" and "1" in older exports.
	IsForDetection any `json:"to_ids"`
	Deleted        any `json:"deleted"`
}

// nodeList decodes an array of objects or strings, or a single object.
type nodeList []node

func (l *nodeList) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		*l = make(nodeList, 1)
		return json.Unmarshal(data, &(*l)[0])
	}
	var values []string
	if !bytes.Contains(data, []byte("{")) && json.Unmarshal(data, &values) == nil {
		*l = nodeList{}
		for _, value := range values {
			*l = append(*l, node{Type: "url", Value: value})
		}
		return nil
	}
	return json.Unmarshal(data, (*[]node)(l))
}

// parseJSON accepts several documents in a row.
func (p *parser) parseJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var nodes nodeList
		err := decoder.Decode(&nodes)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("line %d: invalid JSON: %w", findLine(text, int(syntaxErr.Offset)), err)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errUnknownJSON, err)
		}
		if err := p.addNodes(nodes, text); err != nil {
			return err
		}
	}
}

func findLine(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(max(0, offset), len(text))], []byte("\n"))
}

func (p *parser) addNodes(nodes nodeList, text []byte) error {
	// Beside STIX indicators, bare observables are context, such as a victim's address.
	hasIndicators := slices.ContainsFunc(nodes, func(n node) bool { return n.Type == "indicator" })
	for i := range nodes {
		n := &nodes[i]
		children := []nodeList{n.Objects, n.Response, n.Events, n.MISPObjects, n.Attributes}
		if n.Type == "" && !slices.ContainsFunc(children, func(list nodeList) bool { return list != nil }) {
			return errUnknownJSON
		}
		expiryTime, err := configfile.ParseTime(n.ValidUntil, p.now)
		if err != nil {
			return fmt.Errorf("line %d: valid_until: %w", findLine(text, bytes.Index(text, []byte(n.ValidUntil))), err)
		}
		if n.Revoked || !expiryTime.IsZero() && expiryTime.Before(p.now) || isFlag(n.Deleted, true) || isFlag(n.IsForDetection, false) {
			p.list.Skipped[skippedInactive]++
			continue
		}
		for _, list := range children {
			if err := p.addNodes(list, text); err != nil {
				return err
			}
		}
		if n.Type != "indicator" && (hasIndicators || n.Value == nil) {
			continue
		}
		values := n.listValues()
		if values == nil {
			p.list.Skipped[skippedType]++
		}
		for _, value := range values {
			if err := p.addValue(value); err != nil {
				return fmt.Errorf("line %d: %w", findLine(text, bytes.Index(text, []byte(value))), err)
			}
		}
	}
	return nil
}

func isFlag(value any, expected bool) bool {
	text := fmt.Sprint(value)
	return value == expected || expected && text == "1" || !expected && text == "0"
}

// listValues returns the hosts that a STIX indicator, a STIX observable or a MISP attribute names.
func (n *node) listValues() (values []string) {
	for _, comparison := range stixComparisonPattern.FindAllStringSubmatch(n.Pattern, -1) {
		for _, operand := range stixStringPattern.FindAllStringSubmatch(comparison[1], -1) {
			values = append(values, operand[1])
		}
	}
	value, _ := n.Value.(string)
	return append(values, selectHostParts(n.Type, value)...)
}

// selectHostParts returns the parts of value that name a host. A composite type, such as domain|ip, has a part of value for each of its own.
func selectHostParts(valueType, value string) (parts []string) {
	types := strings.Split(valueType, "|")
	for i, part := range strings.SplitN(value, "|", len(types)) {
		if slices.Contains(networkTypes, types[i]) {
			parts = append(parts, part)
		}
	}
	return parts
}
