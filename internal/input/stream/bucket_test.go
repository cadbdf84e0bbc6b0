package stream

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	clouds "github.com/flowsieve/flowsieve/internal/input/bucket"
	"github.com/flowsieve/flowsieve/internal/input/bucket/buckettest"
	"github.com/flowsieve/flowsieve/internal/input/source"
)

// bucketFixture writes VPC flow logs of one record each to a bucket, in AWS's key layout.
type bucketFixture struct {
	*buckettest.Server
	t                *testing.T
	lastRecordNumber int
}

var firstDay = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

func (d *bucketFixture) putObject(day int) {
	d.lastRecordNumber++
	timestamp := firstDay.AddDate(0, 0, day)
	line := fmt.Sprintf("2 123456789012 eni-0a1b2c3d 10.0.0.1 10.0.0.2 40000 443 6 3 %d %d %d ACCEPT OK\n",
		d.lastRecordNumber, timestamp.Unix(), timestamp.Unix())
	d.Put(fmt.Sprintf("AWSLogs/123456789012/vpcflowlogs/eu-west-1/%s/%d.log.gz", timestamp.Format("2006/01/02"),
		d.lastRecordNumber), gzipBytes(d.t, []byte(awsLog.header+line)))
}

func watchBucket(t *testing.T, scheme string, since time.Time) (*watcherFixture, *bucketFixture) {
	bucket := &bucketFixture{Server: buckettest.New(t, scheme), t: t}
	return newWatcherFixture(t, bucket.URL("AWSLogs/"), source.Options{ListBucket: clouds.ListObjects, Since: since}), bucket
}

func TestObjectsAreReadExactlyOnceAcrossCrashes(t *testing.T) {
	for _, scheme := range []string{"s3", "gs", "azblob"} {
		t.Run(scheme, func(t *testing.T) {
			fixture, bucket := watchBucket(t, scheme, time.Time{})
			fixture.pollOnce()
			if fixture.health().Error != "" {
				t.Errorf("an empty bucket is an error: %s", fixture.health().Error)
			}
			for round := range 4 {
				for range 6 {
					bucket.putObject(round)
				}
				fixture.crashAfter(2 * round)
			}
			fixture.pollUntilFinal()
			fixture.assertRecords(bucket.lastRecordNumber)
			if name := fixture.health().Name; strings.Contains(name, "?") {
				t.Errorf("the name %s holds the URL's parameters", name)
			}
		})
	}
}

func TestBucketListingIsIncrementalAndCountsLateObjects(t *testing.T) {
	fixture, bucket := watchBucket(t, "s3", firstDay.Add(-time.Hour))
	bucket.putObject(-5)
	bucket.lastRecordNumber = 0
	for day := range 20 {
		bucket.Clock.Advance(24 * time.Hour)
		bucket.putObject(day)
		fixture.now = fixture.now.Add(24 * time.Hour)
		fixture.pollOnce()
	}
	fixture.assertRecords(20)
	objectKeyCount := 0
	for key := range fixture.checkpoints {
		if strings.Contains(key, fileKeyPrefix) || strings.Contains(key, cursorKeyPrefix) {
			objectKeyCount++
		}
	}
	if objectKeyCount > 20 {
		t.Errorf("%d checkpoints of objects remain, expected at most 20", objectKeyCount)
	}

	initialRequestCount := len(bucket.Requests())
	bucket.putObject(17)
	fixture.pollOnce()
	for _, request := range bucket.Requests()[initialRequestCount:] {
		request, _ = url.QueryUnescape(request)
		if strings.Contains(request, "2026/01/") && strings.Contains(request, ".gz") || strings.Contains(request, "2026/01/22") {
			t.Errorf("an incremental poll requested %s", request)
		}
	}
	fixture.assertRecords(20)
	fixture.now = fixture.now.Add(fullListingInterval)
	fixture.pollOnce()
	fixture.assertRecords(21)
	if fixture.health().LateCount != 1 {
		t.Errorf("%d objects are counted as late", fixture.health().LateCount)
	}

	// Objects with deleted checkpoints stay before LowerBound after any length of downtime.
	bucket.putObject(20)
	bucket.putObject(40)
	fixture.now = fixture.now.Add(30 * 24 * time.Hour)
	fixture.restart()
	fixture.pollUntilFinal()
	fixture.assertRecords(23)
}

func TestAuditFindsObjectsThatAreWeeksLate(t *testing.T) {
	fixture, bucket := watchBucket(t, "s3", time.Time{})
	fixture.indexDirectory = "" // the listing alone must prevent duplicates
	fixture.restart()
	for day := range 30 {
		bucket.Clock.Advance(24 * time.Hour)
		fixture.now = fixture.now.Add(24 * time.Hour)
		bucket.putObject(day)
		if day > 20 {
			bucket.putObject(day - 20)
		}
		fixture.pollOnce()
		fixture.assertRecords(bucket.lastRecordNumber)
	}
	if lateCount := fixture.health().LateCount; lateCount != 9 {
		t.Errorf("%d objects are counted as late, expected 9", lateCount)
	}

	// A checkpoint without AuditedUntil causes no object to be read again.
	state := fixture.watcher.checkpoints.watches[fixture.watcher.watchKey()]
	state.AuditedUntil = time.Time{}
	fixture.watcher.checkpoints.setWatch(fixture.watcher.watchKey(), state)
	fixture.checkpoints.Apply(fixture.watcher.checkpoints.takeUpdates())
	fixture.restart()
	fixture.pollUntilFinal()
	fixture.assertRecords(bucket.lastRecordNumber)
}

func TestFailedObjectDownloadIsRetried(t *testing.T) {
	fixture, bucket := watchBucket(t, "s3", time.Time{})
	bucket.putObject(0)
	bucket.putObject(30)
	bucket.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, "/1.log.gz") {
			w.WriteHeader(http.StatusForbidden)
		} else {
			next.ServeHTTP(w, request)
		}
	})
	for range 3 {
		fixture.now = fixture.now.Add(fullListingInterval)
		fixture.pollOnce()
	}
	if health := fixture.health(); health.FileErrorCount != 1 || health.RecordCount != 1 {
		t.Fatalf("health: %+v", health)
	}
	initialRequestCount := len(bucket.Requests())
	fixture.now = fixture.now.Add(time.Minute)
	fixture.pollOnce()
	for _, request := range bucket.Requests()[initialRequestCount:] {
		request, _ = url.QueryUnescape(request)
		if strings.Contains(request, "2026/01/") {
			t.Errorf("a persistently failing object caused an incremental poll to request %s", request)
		}
	}
	bucket.Intercept(nil)
	fixture.pollUntilFinal()
	fixture.assertRecords(2)
	if fixture.health().FileErrorCount != 0 {
		t.Errorf("problems: %q", fixture.health().FileErrors)
	}
}

func TestRelativeSinceSkipsNothingAfterDowntime(t *testing.T) {
	fixture, bucket := watchBucket(t, "s3", time.Time{})
	restartSince := func(since string, day int) {
		fixture.since, fixture.options.Since = since, firstDay.AddDate(0, 0, day)
		fixture.restart()
		fixture.pollUntilFinal()
	}
	bucket.putObject(-9)
	bucket.lastRecordNumber = 0
	bucket.putObject(0)
	restartSince("2d", -2)
	fixture.assertRecords(1)

	bucket.putObject(1)
	bucket.putObject(9)
	restartSince("2d", 7)
	fixture.assertRecords(3)

	// A different --since value resets the start time.
	bucket.putObject(20)
	bucket.lastRecordNumber--
	bucket.putObject(30)
	restartSince("1d", 29)
	fixture.assertRecords(4)
}
