package cell

import (
	"encoding/csv"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// padText returns text with non-zero padding in its spare capacity, to detect reads past its
// length.
func padText(text string) []byte { return []byte(text + strings.Repeat("7.", Padding))[:len(text)] }

func generateText(random *rand.Rand, alphabet string, maxLength int) string {
	text := make([]byte, random.IntN(maxLength+1))
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

// checkLine compares the fast paths with the portable implementations and the standard library.
func checkLine(t *testing.T, line string) {
	t.Helper()
	line, _, _ = strings.Cut(line, "\n")
	text := padText(line + "\n")
	var row Row
	length, isQuoted := row.Split(text, ',')
	cells := strings.Split(strings.TrimSuffix(line, "\r"), ",")
	if len(cells) >= MaxCells {
		return
	}
	portable := make([]uint32, MaxCells+2)
	boundCount, portableQuoted := findBoundsGo(text, ',', portable)
	if length != len(text) || isQuoted != strings.Contains(line, `"`) || isQuoted != portableQuoted ||
		row.Len() != len(cells) || !slices.Equal(portable[:boundCount-1], row.bounds[:row.Len()]) {
		t.Fatalf("Split(%q) = %d, %t, bounds %v; the portable version returns %v", line, length, isQuoted, row.bounds, portable[:boundCount])
	}
	for i, expected := range cells {
		if actual := string(row.Cell(i)); actual != expected {
			t.Fatalf("cell %d of %q is %q", i, line, actual)
		}
		checkNumber(t, &row, i)
		checkIntegers(t, &row, i)
		checkAddress(t, row.Cell(i))
	}
	columns := make([]int32, len(line)) // enough for several batches
	for i := range columns {
		columns[i] = int32(i % len(cells))
	}
	checkFloatsMatchPortable(t, &row, columns)
}

func checkFloatsMatchPortable(t *testing.T, row *Row, columns []int32) {
	t.Helper()
	actual := make([]float32, len(columns)+1) // the last element detects a write past the end
	portable := slices.Clone(actual)
	ok := row.ParseFloats(actual, columns, '.')
	portableOK := parseFloatsGo(portable, columns, row.text, row.bounds, '.')
	hasEqualBits := func(left, right float32) bool { return math.Float32bits(left) == math.Float32bits(right) }
	if ok != portableOK || !slices.EqualFunc(actual, portable, hasEqualBits) {
		t.Fatalf("ParseFloats(%q, %v) = %v, %t; the portable version returns %v, %t", row.text, columns, actual, ok, portable, portableOK)
	}
}

func checkNumber(t *testing.T, row *Row, index int) {
	t.Helper()
	text := row.Cell(index)
	var actual [4]float32 // fewer cells would not reach the assembly
	ok := row.ParseFloats(actual[:], slices.Repeat([]int32{int32(index)}, len(actual)), '.')
	checkFloatsMatchPortable(t, row, slices.Repeat([]int32{int32(index)}, len(actual)))
	expected, err := strconv.ParseFloat(string(text), 64)
	isExact := actual[0] == float32(expected)
	if isAdjacent := len(text) > significantFloatChars && math.Nextafter32(actual[0], float32(expected)) == float32(expected); ok && (err != nil || !isExact && !isAdjacent) {
		t.Fatalf("ParseFloats(%q) = %v, expected %v, %v", text, actual[0], float32(expected), err)
	}
	integer, err := strconv.ParseUint(string(text), 10, 64)
	if value, ok := ParseDigits(text); len(text) <= 19 && (ok != (err == nil) || ok && value != integer) {
		t.Fatalf("ParseDigits(%q) = %d, %t", text, value, ok)
	}
}

// checkIntegers parses the cell at index in each position of a batch, beside other integers.
func checkIntegers(t *testing.T, line *Row, index int) {
	t.Helper()
	text := string(line.Cell(index))
	value, err := strconv.ParseUint(text, 10, 64)
	isInteger := err == nil && len(text) <= maxBatchDigits
	var row Row
	row.Split(padText("1,22,333,4444,55555,123456789,1767571200,999999999999999,"+text+",\n"), ',')
	columns := [IntegerBatchSize]int32{0, 1, 2, 3, 4, 5, 6, 7}
	expected := [IntegerBatchSize]uint64{1, 22, 333, 4444, 55555, 123456789, 1767571200, 999999999999999}
	position := (index + len(text)) % IntegerBatchSize
	columns[position] = IntegerBatchSize
	expected[position] = value
	for _, parse := range []func(*[IntegerBatchSize]uint64, *[IntegerBatchSize]int32) bool{row.ParseIntegers, row.parseIntegersGo} {
		var actual [IntegerBatchSize]uint64
		if ok := parse(&actual, &columns); ok != isInteger || ok && actual != expected {
			t.Fatalf("ParseIntegers with %q = %v, %t, expected %v, %t", text, actual, ok, expected, isInteger)
		}
	}
}

func checkAddress(t *testing.T, text []byte) {
	t.Helper()
	var actual flow.Addr
	expected, err := netip.ParseAddr(string(Trim(text)))
	if ok := ParseAddr(&actual, text); ok != (err == nil) || ok && actual != flow.AddrFrom(expected) {
		t.Fatalf("ParseAddr(%q) = %v, %t; expected %v, %v", text, actual, ok, expected, err)
	}
}

func TestFastPathsMatchStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	octet := func() string { return strconv.Itoa(random.IntN(1 << random.IntN(10))) }
	for range 3000 {
		var cells []string
		for range random.IntN(12) {
			value := random.NormFloat64() * math.Pow(10, float64(random.IntN(24)-10))
			cells = append(cells,
				strconv.FormatFloat(value, 'f', random.IntN(22)-1, 64),
				generateText(random, "0123456789000.-e/: \"\r\xb0", 6),
				generateText(random, "01234567890123456789.", 40),
				generateText(random, "0125..", 15),
				octet()+"."+octet()+"."+octet()+"."+octet())
		}
		checkLine(t, strings.Join(cells, ","))
	}
}

func TestPlainDecimalsUseFastPath(t *testing.T) {
	var row Row
	row.Split(padText("0,-1,12.5,0.016684413489505,119998944.00000001,1234567890123456\n"), ',')
	actual := make([]float32, row.Len())
	if expected := []float32{1234567890123456, 119998944, 0.016684413489505, 12.5, -1, 0}; !row.ParseFloats(actual, []int32{5, 4, 3, 2, 1, 0}, '.') || !slices.Equal(actual, expected) {
		t.Errorf("actual %v, expected %v", actual, expected)
	}
}

func TestSplitLenientRoundTripsEncodingCSV(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		expected := make([]string, 2+random.IntN(5))
		for i := range expected {
			expected[i] = strings.TrimSpace(generateText(random, "ab,\"\n ", 6))
		}
		var text strings.Builder
		if err := csv.NewWriter(&text).WriteAll([][]string{expected}); err != nil {
			t.Fatal(err)
		}
		var row Row
		if length := row.SplitLenient([]byte(text.String()+"next\n"), ',', '"'); length != text.Len() || !slices.Equal(row.Strings(), expected) {
			t.Fatalf("SplitLenient(%q) = %q with length %d, expected %q", text.String(), row.Strings(), length, expected)
		}
	}
}

func TestParseNumber(t *testing.T) {
	invalid := math.NaN()
	for _, testCase := range []struct {
		notation Notation
		text     string
		expected float64
	}{
		{0, " 12 ", 12}, {0, "1.4962507E7", 14962507}, {0, "0x0303", 771}, {0, "TRUE", 1}, {0, "-Infinity", math.Inf(-1)},
		{0, "1,234.5", 1234.5}, {0, "1.234,5", 1234.5}, {0, "12,5", 12.5}, {0, "1\u00a0234,5", 1234.5}, {0, "1,234,567", 1234567},
		{0, "1,234", invalid}, {'.', "1,234", 1234}, {',', "1,234", 1.234}, {',', "1.234", 1234}, {',', "0.234", 0.234},
		{',', "-1,5E+03", -1500}, {',', "inf", math.Inf(1)},
		{0, "12 5", invalid}, {0, "1.2.3", invalid}, {0, "about 12", invalid}, {0, "1_000", invalid}, {',', "12#", invalid}, {0, "", invalid},
	} {
		actual, ok := testCase.notation.ParseNumber([]byte(testCase.text))
		if ok == math.IsNaN(testCase.expected) || ok && actual != testCase.expected {
			t.Errorf("Notation(%q).ParseNumber(%q) = %v, %t; expected %v", testCase.notation, testCase.text, actual, ok, testCase.expected)
		}
	}
}

func TestTimeFormats(t *testing.T) {
	expected := time.Date(2018, 2, 14, 22, 44, 50, 0, time.UTC).UnixNano()
	var parser TimeParser
	for _, text := range []string{
		"1518648290", "1518648290.000000", "1518648290000", "151864829000000", "1518648290000000000", "1.51864829e9", " 1518648290 ",
		"2018-02-14T22:44:50Z", "2018-02-14 22:44:50", "2018-02-14T23:44:50.000+0100", "2018-02-14 17:14:50-05:30", "2018/02/14 22:44:50 UTC",
		"14/02/2018 22:44:50", "2/14/2018 10:44:50 PM", "2/14/18, 10:44:50\u202fpm", "14.02.2018 22:44:50", "14-Feb-2018 22:44:50",
		"Wed, 14 Feb 2018 22:44:50 GMT", "February 14th, 2018 22:44:50", "20180214T224450Z", "20180214224450", "14/Feb/2018:22:44:50 +0000",
	} {
		if actual, err := parser.ParseTime([]byte(text)); actual != expected || err != nil {
			t.Errorf("ParseTime(%q) = %v, %v", text, time.Unix(0, actual).UTC(), err)
		}
	}
	for text, expected := range map[string]error{
		"01/02/2024 10:00": ErrDateOrder, "19:06:07.096535": ErrNoDate, "2018-02-30 10:00:00": ErrInvalidTime,
		"2018-02-14 25:00:00": ErrInvalidTime, "2018-02-14 10:00:00 CST": ErrZoneName, "soon": ErrInvalidTime, "-5": ErrInvalidTime,
	} {
		if _, err := parser.ParseTime([]byte(text)); err != expected { //nolint:errorlint // never wrapped
			t.Errorf("ParseTime(%q) = %v, expected %v", text, err, expected)
		}
	}
}

func TestParseTimeMatchesTimePackage(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	zone := time.FixedZone("", -7*3600)
	for layout, parser := range map[string]*TimeParser{
		time.RFC3339Nano:                    {},
		"2006-01-02 15:04:05.000000000":     {TimeZone: zone},
		"02/01/2006 03:04:05.999999999 PM":  {TimeZone: zone, Order: DayFirst},
		"1/2/2006 15:04:05.999999999 -0700": {Order: MonthFirst},
	} {
		expected := time.Unix(1e9, 0).In(zone)
		for range 3000 {
			expected = expected.Add(time.Duration(random.Int64N(int64(30 * time.Hour))))
			if actual, err := parser.ParseTime([]byte(expected.Format(layout))); actual != expected.UnixNano() || err != nil {
				t.Fatalf("ParseTime(%q) = %v, %v", expected.Format(layout), time.Unix(0, actual), err)
			}
		}
	}
}

func FuzzCells(f *testing.F) {
	f.Add("1.5,-1,10.0.0.1,::1,0.00000000000000000012,\"a,b\"\r")
	f.Add("Wed, 14 Feb 2018 10:44:50.5 PM +01:00")
	f.Add("1.234.567,5")
	f.Fuzz(func(t *testing.T, line string) {
		checkLine(t, line)
		var row Row
		if length := row.SplitLenient([]byte(line), ' ', '"'); length > len(line) || row.Len() == 0 {
			t.Fatalf("SplitLenient consumed %d bytes for %d cells", length, row.Len())
		}
		for _, notation := range []Notation{0, '.', ','} {
			parser := TimeParser{Notation: notation, SerialDates: notation == '.'}
			if nanos, err := parser.ParseTime([]byte(line)); err == nil && (nanos < -int64(15*time.Hour) || nanos > (maxUnixSeconds+2*86400)*1e9) {
				t.Fatalf("time %d is out of range", nanos)
			}
			if length, _ := notation.ParseDuration([]byte(line), time.Second); length > maxDuration {
				t.Fatalf("duration %v is out of range", length)
			}
		}
	})
}
