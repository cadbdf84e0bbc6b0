package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/enrich/asn"
)

// maxFileSize is more than ten times the size of the pod list of a 5,000-pod cluster.
const maxFileSize = 1 << 30

// Load reads the inventory files at paths, detecting each format from its content. If two
// entries from the same kind of file conflict, the first takes precedence. Empty paths yields
// nil.
func Load(paths ...string) (*Inventory, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	inventory := new(Inventory)
	for _, path := range paths {
		text, err := configfile.ReadFile(path, maxFileSize)
		if err != nil {
			return nil, fmt.Errorf("inventory: %w", err)
		}
		previousCount := inventory.entryCount
		if err := inventory.parseFile(text); err != nil {
			return nil, fmt.Errorf("inventory %s: %w", path, err)
		}
		if inventory.entryCount == previousCount {
			inventory.emptyFiles = append(inventory.emptyFiles, path)
		}
	}
	return inventory, nil
}

// LoadWithMMDB is [Load] for an inventory that also describes public addresses from the MMDB files
// at mmdbPaths.
func LoadWithMMDB(paths, mmdbPaths []string) (*Inventory, error) {
	inventory, err := Load(paths...)
	if err != nil || len(mmdbPaths) == 0 {
		return inventory, err
	}
	if inventory == nil {
		inventory = new(Inventory)
	}
	inventory.systems, err = asn.Load(mmdbPaths...)
	if err != nil {
		return nil, fmt.Errorf("MMDB file: %w", err)
	}
	return inventory, nil
}

func (inv *Inventory) parseFile(text []byte) error {
	if start := bytes.TrimSpace(text); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		return inv.readJSON(text)
	}
	return inv.readCSV(text)
}

// document is the union of the two commands' JSON output. `kubectl get pod NAME` prints a single
// pod instead of a list.
type document struct {
	NetworkInterfaces []networkInterface `json:"NetworkInterfaces"`
	Items             []pod              `json:"items"`
	pod
}

var errUnknownJSON = errors.New("this JSON is not the output of " +
	"`aws ec2 describe-network-interfaces` (without --query) or `kubectl get pods -o json`")

// readJSON accepts concatenated documents, such as the output of a loop over regions.
func (inv *Inventory) readJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		start := decoder.InputOffset()
		var doc document
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return wrapJSONError(err, text, start)
		case doc.NetworkInterfaces != nil:
			err = inv.addInterfaces(doc.NetworkInterfaces)
		case doc.Items != nil:
			err = inv.addPods(doc.Items)
		case doc.Kind == "Pod":
			err = inv.addPods([]pod{doc.pod})
		default:
			return errUnknownJSON
		}
		if addressErr := (*addressError)(nil); errors.As(err, &addressErr) {
			quotedBytes, _ := json.Marshal(addressErr.value)
			offset := max(0, bytes.Index(text[start:], quotedBytes))
			return fmt.Errorf("line %d: %w", lineNumberAt(text, start+int64(offset)), err)
		} else if err != nil {
			return err
		}
	}
}

// wrapJSONError adds a line number to err, an error in the document at offset start of text.
func wrapJSONError(err error, text []byte, start int64) error {
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: invalid JSON: %w", lineNumberAt(text, syntaxErr.Offset), err)
	}
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if typeErr.Field == "" {
			return errUnknownJSON
		}
		key := typeErr.Field[strings.LastIndexByte(typeErr.Field, '.')+1:]
		return fmt.Errorf("line %d: field %s: unexpected %s", lineNumberAt(text, start+typeErr.Offset), key, typeErr.Value)
	}
	return fmt.Errorf("line %d: truncated JSON: %w", lineNumberAt(text, int64(len(text))), err)
}

func lineNumberAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n"))
}

// addressError reports a field whose value is neither an address nor a CIDR range.
type addressError struct {
	field, value string
	cause        error
}

func (e *addressError) Error() string { return fmt.Sprintf("field %s: %v", e.field, e.cause) }

// addAddress adds entry for the address or range in value. It ignores an empty value.
func (inv *Inventory) addAddress(field, value string, entry Entry, kind sourceKind) error {
	if value == "" {
		return nil
	}
	network, err := configfile.ParseNetwork(value)
	if err != nil {
		return &addressError{field, value, err}
	}
	inv.insertEntry(network, entry, kind)
	return nil
}
