package netflow

import "github.com/flowsieve/flowsieve/internal/flow"

const (
	// maxFields limits the fields in a template. Real templates have fewer than 200.
	maxFields = 2048
	// variableLength marks a field whose length precedes each value.
	variableLength = 0xffff
)

// template is the layout of the records in a set.
type template struct {
	fields []field
	// minSize is the size of a record whose variable-length fields are empty.
	minSize int
	// isOptions marks records that describe the exporter instead of traffic.
	isOptions bool
}

type field struct {
	length uint16
	slot   slot
}

// readTemplate parses count field specifiers and returns the remaining bytes. The first
// scopeCount fields are not assigned to slots.
func readTemplate(buffer []byte, version uint16, count, scopeCount int) (parsedTemplate *template, rest []byte, ok bool) {
	if count > maxFields || count*4 > len(buffer) {
		return nil, nil, false
	}
	const hasEnterprise = 0x8000
	parsedTemplate = &template{fields: make([]field, 0, count)}
	for i := range count {
		if len(buffer) < 4 {
			return nil, nil, false
		}
		key := element{id: readUint16(buffer)}
		length := readUint16(buffer[2:])
		buffer = buffer[4:]
		if version == versionIPFIX && key.id&hasEnterprise != 0 {
			if len(buffer) < 4 {
				return nil, nil, false
			}
			key = element{readUint32(buffer), key.id &^ hasEnterprise}
			buffer = buffer[4:]
		}
		if length == 0 {
			continue
		}
		spec := field{length: length}
		if fieldSlot := slotsByElement[key]; i >= scopeCount && fieldSlot.acceptsLength(length) {
			spec.slot = fieldSlot
		}
		parsedTemplate.fields = append(parsedTemplate.fields, spec)
		if length == variableLength {
			length = 1
		}
		parsedTemplate.minSize += int(length)
	}
	return parsedTemplate, buffer, parsedTemplate.minSize > 0
}

// readRecord decodes the first record in buffer into target, and returns the remaining bytes.
func (t *template) readRecord(target *record, buffer []byte) (rest []byte, ok bool) {
	target.present = 0
	target.src = flow.Addr{}
	target.dst = flow.Addr{}
	for _, spec := range t.fields {
		length := int(spec.length)
		if length == variableLength {
			const extendedLengthMarker = 0xff
			switch {
			case len(buffer) >= 1 && buffer[0] != extendedLengthMarker:
				length = int(buffer[0])
				buffer = buffer[1:]
			case len(buffer) >= 3:
				length = int(readUint16(buffer[1:]))
				buffer = buffer[3:]
			}
		}
		if length > len(buffer) {
			return nil, false
		}
		if spec.slot != unused {
			target.set(spec.slot, buffer[:length])
		}
		buffer = buffer[length:]
	}
	return buffer, true
}
