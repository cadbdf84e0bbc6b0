package wrapper

import (
	"bytes"
	"io"
	"slices"

	"github.com/valyala/fastjson"

	"github.com/flowsieve/flowsieve/internal/input/format/jsonlog"
)

// searchListKeys are the keys under which Elasticsearch and Splunk list their results.
var searchListKeys = []string{"hits", "results"}

// findSearchExtractor returns the extractor for an export of Elasticsearch, OpenSearch or Splunk, or
// nil if head is none.
func findSearchExtractor(head []byte) extractor {
	const maxProbeBytes = 4 << 10
	hasKeys := func(keys ...string) bool {
		return !slices.ContainsFunc(keys, func(key string) bool {
			return !bytes.Contains(head[:min(len(head), maxProbeBytes)], []byte(`"`+key+`"`))
		})
	}
	switch {
	case !jsonlog.IsJSON(head):
		return nil
	case hasKeys("_index", "_source"), hasKeys("hits", "_source"):
		return newMemberExtractor(head, searchListKeys, []string{"_source"})
	case hasKeys("_index", "fields"):
		return newMemberExtractor(head, searchListKeys, []string{"fields"})
	case hasKeys("preview", "result"):
		return newMemberExtractor(head, nil, []string{"result"})
	case hasKeys("preview", "results"), hasKeys("preview", "init_offset"):
		return newMemberExtractor(head, searchListKeys, nil)
	}
	return nil
}

// listMemberExtractors returns an extractor for each member of the first documents, up to two
// levels deep, that is large enough to be a record.
func listMemberExtractors(head []byte) (extractors []extractor) {
	const maxDepth, maxProbeDocuments, maxCandidates, minKeyCount = 2, 4, 32, 4
	var paths [][]string
	var addMembers func(parentPath []string, object *fastjson.Object)
	addMembers = func(parentPath []string, object *fastjson.Object) {
		object.Visit(func(key []byte, value *fastjson.Value) {
			path := append(slices.Clip(parentPath), string(key))
			member := value.GetObject()
			isRecord := member != nil && member.Len() >= minKeyCount || isRecordText(value.GetStringBytes())
			if isRecord && len(paths) < maxCandidates && !slices.ContainsFunc(paths, func(other []string) bool { return slices.Equal(path, other) }) {
				paths = append(paths, path)
			}
			if member != nil && len(path) < maxDepth {
				addMembers(path, member)
			}
		})
	}
	documentCount := 0
	_ = jsonlog.ReadDocuments(bytes.NewReader(head), head, nil, func(text []byte, _ int64) bool { // head may end within a document
		if document, err := fastjson.ParseBytes(text); err == nil {
			addMembers(nil, document.GetObject())
		}
		documentCount++
		return documentCount < maxProbeDocuments
	})
	for _, path := range paths {
		extractors = append(extractors, newMemberExtractor(head, nil, path))
	}
	return extractors
}

// maxWrapperBytes bounds the memory of a parsed wrapper, which holds a single record.
const maxWrapperBytes = 4 << 20

// newMemberExtractor returns an extractor for the object or string at path in each document.
func newMemberExtractor(head []byte, listKeys, path []string) extractor {
	return func(input io.Reader, emit func(record []byte, line int64) bool) error {
		var parser fastjson.Parser
		var buffer []byte
		return jsonlog.ReadDocuments(input, head, listKeys, func(text []byte, line int64) bool {
			document, err := parser.ParseBytes(text[:min(len(text), maxWrapperBytes)])
			if err != nil {
				return emit(text, line)
			}
			member := document.Get(path...)
			if member.GetObject() == nil {
				return emit(member.GetStringBytes(), line)
			}
			buffer = member.MarshalTo(buffer[:0])
			return emit(buffer, line)
		})
	}
}
