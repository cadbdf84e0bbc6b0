package source_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/input/source"
)

func TestPeriodOverlap(t *testing.T) {
	since := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	options := source.Options{Since: since, Until: since.AddDate(0, 0, 1)}
	const awsPrefix = "AWSLogs/1/vpcflowlogs/eu-west-1/"
	for path, expected := range map[string]source.Overlap{
		awsPrefix: source.OverlapPartial, awsPrefix + "2025/": source.OverlapNone, awsPrefix + "2026/": source.OverlapPartial, awsPrefix + "2026/02/": source.OverlapNone,
		awsPrefix + "2026/01/03/": source.OverlapNone, awsPrefix + "2026/01/05/": source.OverlapFull, awsPrefix + "2026/01/05/a.log.gz": source.OverlapFull,
		awsPrefix + "2026/01/06/05/": source.OverlapFull, awsPrefix + "2026/01/06/06/": source.OverlapNone, // delivery delay
		awsPrefix + "2026/01/04/23/": source.OverlapFull, awsPrefix + "2026/01/04/22/": source.OverlapNone, // clock skew
		"year=2026/month=1/day=5/": source.OverlapFull, "a/year=2025/": source.OverlapNone,
		"a/y=2026/m=01/d=05/h=09/m=00/": source.OverlapFull, "a/y=2026/m=01/d=07/": source.OverlapNone,
		"compute.googleapis.com/vpc_flows/2025/12/": source.OverlapNone, "firehose/2025/12/31/09/": source.OverlapNone,
		"AWSLogs/1/CloudTrail/eu-west-1/2025/": source.OverlapNone, "AWSLogs/o-1/1/CloudTrail/eu-west-1/2026/01/05/": source.OverlapFull,
		"aws/VPC_FLOW/2.0/eventDay=20260103/": source.OverlapNone, "aws/VPC_FLOW/2.0/eventDay=20260105/": source.OverlapFull,
		"a/eventHour=2026010606/": source.OverlapNone, "a/dt=2026-01-03/": source.OverlapNone,
		"backups/2019/": source.OverlapPartial, "cases/2019/03/04/": source.OverlapPartial,
	} {
		if actual := options.PeriodOverlap(path); actual != expected {
			t.Errorf("PeriodOverlap(%q) = %d, expected %d", path, actual, expected)
		}
	}
}

func TestRedactURLs(t *testing.T) {
	for text, expected := range map[string]string{
		`Get "https://a.example/b?sig=x&se=y": EOF`: `Get "https://a.example/b": EOF`,
		"s3://key:se/cret@logs/a":                   "s3://logs/a",
		"logs/what?.csv":                            "logs/what?.csv",
		"azblob://logs/my folder/?sv=1&sig=x":       "azblob://logs/my folder/",
	} {
		if actual := source.RedactURLs(text); actual != expected {
			t.Errorf("RedactURLs(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func FuzzPaths(f *testing.F) {
	f.Add("AWSLogs/1/vpcflowlogs/eu-west-1/2026/01/05/", "c2Vj")
	f.Add("a b/y=2026/m=01/d=05/h=09/", "a&b")
	f.Fuzz(func(t *testing.T, key, signature string) {
		since := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
		dayOptions := source.Options{Since: since, Until: since.AddDate(0, 0, 1)}
		yearOptions := source.Options{Since: since, Until: since.AddDate(1, 0, 0)}
		if dayOptions.PeriodOverlap(key) > yearOptions.PeriodOverlap(key) {
			t.Errorf("PeriodOverlap(%q) is greater for a day than for the enclosing year", key)
		}
		const secret = "SECRET"
		redactedText := source.RedactURLs("azblob://logs/" + key + "?sig=" + url.QueryEscape(signature) + secret)
		if strings.Contains(redactedText, secret) && !strings.Contains(key, secret) {
			t.Errorf("secret not redacted in %q", redactedText)
		}
	})
}
