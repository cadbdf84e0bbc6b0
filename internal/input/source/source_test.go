package source_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/input/source/sourcetest"
)

// sizeListFormat is a test format with one flow's byte count per line.
type sizeListFormat struct{}

func (sizeListFormat) Name() string { return "sizes" }

func (sizeListFormat) CanRead(head []byte, _ *source.Options) bool {
	return head[0]-'0' <= 9 || head[0] == '#'
}

func (sizeListFormat) Read(ctx context.Context, input *source.Input) error {
	if input.Head()[0] == '#' {
		return fmt.Errorf("a comment %w", source.ErrNoFlows)
	}
	return input.ReadLines(ctx, source.MaxLineLength, func(block source.Block) func(*source.Output) error {
		return func(output *source.Output) error {
			for line := range bytes.Lines(block.Text) {
				if size, err := strconv.ParseUint(string(bytes.TrimSpace(line)), 10, 64); err == nil {
					output.AddFlow(block.Line).SrcBytes = size
				}
				block.Line++
			}
			return nil
		}
	})
}

func newOptions() source.Options {
	return source.Options{Formats: []source.Format{sizeListFormat{}}, Names: new(flow.Names)}
}

func discardBatch(*flow.Batch) error { return nil }

// summarizeResults returns each result's file name followed by its byte total or its error.
func summarizeResults(t *testing.T, results []source.ReadResult, err error) (lines []string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range results {
		if result.Err != nil {
			lines = append(lines, filepath.ToSlash(result.Err.Error()))
		} else {
			lines = append(lines, fmt.Sprint(filepath.ToSlash(result.File), " ", result.Bytes))
		}
	}
	return lines
}

func expectPrefixes(t *testing.T, actual []string, expected ...string) {
	t.Helper()
	if !slices.EqualFunc(actual, expected, strings.HasPrefix) {
		t.Errorf("actual\n\t%s\nexpected\n\t%s", strings.Join(actual, "\n\t"), strings.Join(expected, "\n\t"))
	}
}

func requireNoError(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func buildZip(tb testing.TB, namesAndContents ...string) []byte {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for file := range slices.Chunk(namesAndContents, 2) {
		w, err := archive.Create(file[0])
		requireNoError(tb, err)
		_, err = io.WriteString(w, file[1])
		requireNoError(tb, err)
	}
	requireNoError(tb, archive.Close())
	return buffer.Bytes()
}

func buildTar(tb testing.TB, name, content string) string {
	var buffer strings.Builder
	archive := tar.NewWriter(&buffer)
	requireNoError(tb, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
	_, err := io.WriteString(archive, content)
	requireNoError(tb, err, archive.Close())
	return buffer.String()
}

func compressZstd(tb testing.TB, text string) []byte {
	encoder, err := zstd.NewWriter(nil)
	requireNoError(tb, err)
	return encoder.EncodeAll([]byte(text), nil)
}

func TestCompressedAndArchivedInputs(t *testing.T) {
	compressGzip := func(text string) []byte { return sourcetest.Gzip(t, text) }
	nestedText := "1\n"
	for range 5 {
		nestedText = string(compressGzip(nestedText))
	}
	compressedBytes := compressGzip(strings.Repeat("12345\n", 1000))
	results, err := source.ReadObjects(t.Context(), []source.Object{
		sourcetest.NewObject("members", append(compressGzip("1\n2"), compressGzip("0\n")...)),
		sourcetest.NewObject("zstd", append(compressZstd(t, "3\n"), compressZstd(t, "4\n")...)),
		sourcetest.NewObject("zip", buildZip(t, "a/", "", "a/b", "5\n", "__MACOSX/a/._b", "\x00", "c.gz", string(compressGzip("6\n")), "d", "words")),
		sourcetest.NewObject("tgz", compressGzip(buildTar(t, "./e", "7\n"))),
		sourcetest.NewObject("truncated", compressedBytes[:len(compressedBytes)-10]),
		sourcetest.NewObject("truncated zip", buildZip(t, "a", "1\n")[:50]),
		sourcetest.NewObject("sheet", buildZip(t, "[Content_Types].xml", "<Types/>")),
		sourcetest.NewObject("nothing", compressGzip("")),
		sourcetest.NewObject("nested", []byte(nestedText)),
	}, newOptions(), discardBatch)
	expectPrefixes(t, summarizeResults(t, results, err),
		"members 21", "zstd 7", "zip/a/b 5", "zip/c.gz 6", "zip/d 0", "tgz/e 7",
		"truncated: the file is truncated", "truncated zip: the zip archive is corrupt", "sheet: unsupported Office document",
		"nothing: the file is empty", "nested: more than 4 nested layers")
}

func TestDecompressionBombIsRejected(t *testing.T) {
	frame := compressZstd(t, strings.Repeat("1"+strings.Repeat("\x00", 1<<16)+"\n", 64))
	readOptions := source.Options{Formats: []source.Format{discardFormat{}}}
	if result := sourcetest.Read(t, bytes.Repeat(frame, 25000), readOptions); result.Err == nil || !strings.Contains(result.Err.Error(), "decompressed size exceeds the limit") {
		t.Errorf("100 GB of padding: error %v, expected a size limit error", result.Err)
	}
}

// discardFormat reads its input and produces no records.
type discardFormat struct{ sizeListFormat }

func (discardFormat) Read(_ context.Context, input *source.Input) error {
	_, err := io.Copy(io.Discard, input)
	return err
}

func TestPathExpansion(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"logs/b/1": "2", "logs/a": "1", "logs/c": "3", "logs/.hidden": "x", "logs/notes": "#", "note": "#"} {
		requireNoError(t, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600))
	}
	requireNoError(t, os.Mkdir("void", 0o700), os.Symlink("b", "logs/current"), os.Symlink("..", "logs/b/loop"))
	readOptions := newOptions()
	readOptions.Stdin = strings.NewReader("4\n")
	readOptions.ListBucket = func(_ context.Context, url string, _ *source.Options) ([]source.Object, error) {
		return []source.Object{sourcetest.NewObject(url+"/key", []byte("5"))}, errors.New("listing interrupted")
	}
	results, err := source.Read(t.Context(), []string{"missing", "logs", "./logs/a", "void", "-", "note", "s3://bucket"}, readOptions, discardBatch)
	expectPrefixes(t, summarizeResults(t, results, err),
		"missing: no such file", "logs/a 1", "logs/b/1 2", "logs/c 3", "logs/notes 0", "void: no files found", "- 4",
		"note: a comment contains no flow records", "s3://bucket/key 5", "s3://bucket: listing interrupted")
}

func TestBatchesAreDeliveredInOrder(t *testing.T) {
	var objects []source.Object
	var total, nextValue uint64
	texts := make(map[string]string)
	for i := range 60 {
		var text strings.Builder
		for range 1 + i%20/19*200_000 {
			fmt.Fprintln(&text, total)
			total++
		}
		texts[strconv.Itoa(i)] = text.String()
		objects = append(objects, sourcetest.NewObject(strconv.Itoa(i), []byte(text.String())))
	}
	readOptions := newOptions()
	var lastCompletedBytes, size int64
	readOptions.OnProgress = func(completedBytes, total int64) {
		if completedBytes < lastCompletedBytes || completedBytes > total {
			t.Errorf("progress went from %d to %d of %d", lastCompletedBytes, completedBytes, total)
		}
		lastCompletedBytes = completedBytes
		size = total
	}
	var file flow.FileID
	_, err := source.ReadObjects(t.Context(), objects, readOptions, func(batch *flow.Batch) error {
		for _, record := range batch.Flows {
			if record.SrcBytes != nextValue || record.File != batch.File || record.File < file {
				return fmt.Errorf("flow %d is %+v", nextValue, record)
			}
			nextValue++
			file = record.File
		}
		consumedText := texts[readOptions.Names.Files.Get(file)][:batch.Offset]
		if last := batch.Flows[len(batch.Flows)-1]; int64(strings.Count(consumedText, "\n")) != last.Line || !strings.HasSuffix(consumedText, "\n") {
			return fmt.Errorf("offset %d does not end line %d", batch.Offset, last.Line)
		}
		return nil
	})
	if err != nil || nextValue != total || lastCompletedBytes != size || size == 0 {
		t.Errorf("%d of %d flows, %d of %d bytes: %v", nextValue, total, lastCompletedBytes, size, err)
	}
}

// This test deadlocks if objects are opened sequentially.
func TestObjectsAreOpenedConcurrently(t *testing.T) {
	objects := make([]source.Object, 16)
	var openBarrier sync.WaitGroup
	openBarrier.Add(len(objects))
	for i := range objects {
		objects[i] = source.Object{Name: strconv.Itoa(i), Open: func(context.Context) (io.ReadCloser, error) {
			openBarrier.Done()
			openBarrier.Wait()
			return io.NopCloser(strings.NewReader(strconv.Itoa(i))), nil
		}}
	}
	if results, err := source.ReadObjects(t.Context(), objects, newOptions(), discardBatch); err != nil || len(results) != len(objects) {
		t.Errorf("%d results: %v", len(results), err)
	}
}

func TestReadStopsOnErrorOrCancellation(t *testing.T) {
	errDiskFull := errors.New("disk full")
	largeObject := sourcetest.NewObject("many", bytes.Repeat([]byte("1234567\n"), 1<<20))
	if _, err := source.ReadObjects(t.Context(), []source.Object{largeObject}, newOptions(), func(*flow.Batch) error { return errDiskFull }); !errors.Is(err, errDiskFull) {
		t.Errorf("error %v, expected the handleBatch error", err)
	}
	blockedReader, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	readOptions := newOptions()
	readOptions.Stdin = blockedReader
	if _, err := source.Read(ctx, []string{"-"}, readOptions, discardBatch); !errors.Is(err, context.Canceled) {
		t.Errorf("error %v, expected context.Canceled", err)
	}
	readOptions.FormatName = "nonesuch"
	if _, err := source.Read(t.Context(), nil, readOptions, discardBatch); err == nil || !strings.Contains(err.Error(), "sizes") {
		t.Errorf("unknown --input: error %v", err)
	}
}

func FuzzArchives(f *testing.F) {
	f.Add(sourcetest.Gzip(f, buildTar(f, "a", "1\n")))
	f.Add(compressZstd(f, "1\n2"))
	f.Add(buildZip(f, "a", "1\r2\r", "b", "\xff\xfe1\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		var flows, records uint64
		results, err := source.ReadObjects(t.Context(), []source.Object{sourcetest.NewObject("input", content)}, newOptions(), func(batch *flow.Batch) error {
			flows += uint64(len(batch.Flows))
			return nil
		})
		for _, result := range results {
			records += result.Records
		}
		if err != nil || len(results) == 0 || records != flows {
			t.Fatalf("%d results with %d records for %d flows: %v", len(results), records, flows, err)
		}
	})
}
