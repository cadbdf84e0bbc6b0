package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/flow/aggregate"
	"github.com/flowsieve/flowsieve/internal/flow/filter"
)

// duckDBScript prints the rows of each query on standard input. Each query has one text column.
const duckDBScript = `
import duckdb, json, sys
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute(f"CREATE TABLE flows AS FROM read_parquet('{sys.argv[1]}', hive_partitioning = true)")
json.dump([sorted(row[0] for row in connection.execute(query).fetchall()) for query in json.load(sys.stdin)], sys.stdout)
`

// condition is one condition in the filter language and in SQL, where it is never null.
type condition struct{ expression, sql string }

func newCondition(expression, sql string, args ...any) condition {
	return condition{fmt.Sprintf(expression, args...), "coalesce(" + fmt.Sprintf(sql, args...) + ", false)"}
}

func generateCondition(random *rand.Rand, depth int) condition {
	if depth == 0 || random.IntN(4) == 0 {
		return generateComparison(random)
	}
	left := generateCondition(random, depth-1)
	right := generateCondition(random, depth-1)
	return pick(random,
		condition{"(" + left.expression + " && " + right.expression + ")", "(" + left.sql + " AND " + right.sql + ")"},
		condition{"(" + left.expression + " || " + right.expression + ")", "(" + left.sql + " OR " + right.sql + ")"},
		condition{"(" + left.expression + " && !(" + right.expression + "))", "(" + left.sql + " AND NOT " + right.sql + ")"},
	)
}

func generateComparison(random *rand.Rand) condition {
	operator := pick(random, "<", "<=", ">", ">=", "==")
	endpoint := pick(random, "src", "dst")
	port := 3000 + random.IntN(400)
	hour := firstDay.Add(time.Duration(random.IntN(48)) * time.Hour)
	return pick(random,
		newCondition(`%s == "%s"`, `%s = '%s'`, endpoint, generateAddress(random)),
		newCondition(`host == "%s"`, `'%s' IN (src, dst)`, generateAddress(random)),
		newCondition(`in_cidr(%s, "%s0/24")`, `starts_with(%s, '%s')`, endpoint, pick(random, "10.0.1.", "10.0.3.", "198.51.100.")),
		newCondition(`%s in "2001:db8::/32"`, `starts_with(%s, '2001:db8:')`, endpoint),
		newCondition(`dport %s %d`, `dport %s %d`, operator, pick(random, 22, 443, port)),
		newCondition(`dport in %d..%d`, `dport BETWEEN %d AND %d`, port, port+random.IntN(20)),
		newCondition(`%s == nil`, `%s IS NULL`, pick(random, "sport", "bytes", "domain", "outcome")),
		newCondition(`%s %s %d`, `%s %s %d`, pick(random, "bytes", "src_bytes", "packets", "duration", "sampling"), operator, 1<<random.IntN(10)),
		newCondition(`src_bytes > %d * dst_bytes`, `src_bytes > %d * dst_bytes`, random.IntN(100)),
		newCondition(`%[1]s %[2]s "%[3]s"`, `epoch_us("%[1]s") %[2]s %[4]d`, pick(random, "start", "end"), operator, hour.Format(time.RFC3339), hour.UnixMicro()),
		newCondition(`hour %[1]s "%[2]s"`, keyExpressions["hour"]+` %[1]s %[3]d`, operator, hour.Format(time.RFC3339), hour.UnixMicro()),
		newCondition(`proto == "%s"`, `proto = '%s'`, pick(random, "tcp", "udp", "icmp")),
		newCondition(`outcome == "%s"`, `outcome = '%s'`, pick(random, "answered", "rejected")),
		newCondition(`direction == "%s"`, keyExpressions["direction"]+` = '%s'`, pick(random, "inbound", "outbound", "internal")),
		newCondition(`%s_workload startsWith "prod/"`, `starts_with(%s_workload, 'prod/')`, endpoint),
		newCondition(`domain endsWith "%s"`, `ends_with(domain, '%s')`, pick(random, ".com", ".org")),
		newCondition(`vpc != "%s"`, `vpc IS DISTINCT FROM '%s'`, pick(random, "vpc-a", "vpc-b")),
	)
}

// keyExpressions holds the SQL of the derived columns.
var keyExpressions = map[string]string{
	"hour":      "epoch_us(start) // 3600000000 * 3600000000",
	"day":       "epoch_us(date::TIMESTAMP)",
	"direction": "['external', 'inbound', 'outbound', 'internal'][1 + starts_with(dst, '10.')::INT + 2 * starts_with(src, '10.')::INT]",
}

// groupInBoth returns our sorted groups, and the query that must return the same rows.
func groupInBoth(t *testing.T, searcher *Searcher, where condition, query Query, keyNames []string) (lines []string, sql string) {
	t.Helper()
	keys, err := aggregate.ParseKeys(keyNames)
	requireNoError(t, err)
	grouping, err := searcher.GroupFlows(t.Context(), query, keys, aggregate.ByBytes, 0)
	requireNoError(t, err)
	for _, group := range grouping.Groups {
		line := ""
		for _, key := range group.Keys {
			if timestamp, isTime := key.(time.Time); isTime {
				key = timestamp.UnixMicro()
			}
			line += fmt.Sprint(key) + " "
		}
		lines = append(lines, line+fmt.Sprint(group.Flows, group.Packets, group.Bytes, group.FirstSeen/1000, group.LastSeen/1000))
	}
	slices.Sort(lines)
	var expressions []string
	for _, name := range keyNames {
		if keyExpressions[name] != "" {
			name = keyExpressions[name]
		}
		expressions = append(expressions, "coalesce(("+name+")::TEXT, '<nil>')")
	}
	return lines, fmt.Sprintf(`SELECT concat_ws(' ', %[1]s, count(*), sum(packets), coalesce(sum(bytes), 0), epoch_us(min(start)), epoch_us(max("end")))
		FROM flows WHERE %[2]s GROUP BY %[1]s`, strings.Join(expressions, ", "), where.sql)
}

// searchInBoth returns the sorted line numbers of our first page, and the query that must return the same rows.
func searchInBoth(t *testing.T, searcher *Searcher, where condition, query Query) (lines []string, sql string) {
	t.Helper()
	const limit = 200
	page, err := searcher.SearchFlows(t.Context(), query, limit, "")
	requireNoError(t, err)
	for _, f := range page.Flows {
		lines = append(lines, fmt.Sprint(f.Line))
	}
	slices.Sort(lines)
	return lines, fmt.Sprintf("SELECT line::TEXT FROM flows WHERE %s ORDER BY start DESC LIMIT %d", where.sql, limit)
}

func TestRandomSearchesEqualDuckDB(t *testing.T) {
	python := os.Getenv("FLOWSIEVE_PYTHON")
	if python == "" || exec.CommandContext(t.Context(), python, "-c", "import duckdb").Run() != nil {
		t.Skip("FLOWSIEVE_PYTHON is not a Python interpreter with duckdb")
	}
	f := newFixture(t)
	flows := generateFlows(1, f.names, 40_000, firstDay, 2*dayLength)
	for _, part := range [][]flow.Flow{flows[:30_000], flows[30_000:39_000], flows[39_000:]} {
		f.addFlows(part)
	}
	searcher := f.NewSearcher(flow.HomeNetworks{})
	searchCount := 50
	if os.Getenv("FLOWSIEVE_LONG") != "" {
		searchCount = 2000
	}
	random := rand.New(rand.NewPCG(2, 2))
	var queries []string
	var actual [][]string
	for range searchCount {
		where := generateCondition(random, 2)
		parsedFilter, err := filter.Parse(where.expression, firstDay)
		requireNoError(t, err)
		query := Query{Where: parsedFilter}
		if random.IntN(2) == 0 {
			query.Since = firstDay.Add(time.Duration(random.IntN(30*60)) * time.Minute)
			query.Until = query.Since.Add(time.Duration(random.IntN(30*60)) * time.Minute)
			query.IncludesOngoing = random.IntN(2) == 0
			boundedColumn := map[bool]string{false: "start", true: "end"}[query.IncludesOngoing]
			where.sql += fmt.Sprintf(" AND epoch_us(%q) >= %d AND epoch_us(start) < %d", boundedColumn, query.Since.UnixMicro(), query.Until.UnixMicro())
		}
		keyNames := []string{"src", "dst", "dport", "proto", "outcome", "vpc", "dst_workload", "domain", "asn", "hour", "day", "direction"}
		random.Shuffle(len(keyNames), func(i, j int) { keyNames[i], keyNames[j] = keyNames[j], keyNames[i] })
		groups, groupSQL := groupInBoth(t, searcher, where, query, keyNames[:1+random.IntN(2)])
		page, pageSQL := searchInBoth(t, searcher, where, query)
		actual = append(actual, groups, page)
		queries = append(queries, groupSQL, pageSQL)
	}

	input, err := json.Marshal(queries)
	requireNoError(t, err)
	command := exec.CommandContext(t.Context(), python, "-c", duckDBScript, filepath.Join(f.directory, "*", "*.parquet"))
	command.Stdin = bytes.NewReader(input)
	command.Stderr = t.Output()
	output, err := command.Output()
	requireNoError(t, err)
	var expected [][]string
	requireNoError(t, json.Unmarshal(output, &expected))
	emptyCount := 0
	for i, query := range queries {
		if !slices.Equal(actual[i], expected[i]) {
			t.Errorf("our %d rows differ from DuckDB's %d for %s", len(actual[i]), len(expected[i]), query)
		}
		if len(expected[i]) == 0 {
			emptyCount++
		}
	}
	if emptyCount > len(queries)/2 {
		t.Errorf("%d of %d results are empty, so the comparison proves little", emptyCount, len(queries))
	}
}
