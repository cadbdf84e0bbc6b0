package cli_test

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/flowsieve/flowsieve/internal/input/bucket/buckettest"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/web/server"
)

// referenceRun holds a simulated log, a model, and the results of a standalone serve process on
// them.
type referenceRun struct {
	log, modelPath string
	recordCount    int
	health         live.Health
	incidents      []string
}

func newReferenceRun(t *testing.T, format string) *referenceRun {
	t.Helper()
	sizeArgs := []string{"--hosts", "25", "--duration", "6h", "--attacks", "sweep,brute-force,port-scan:quiet"}
	if runLongTests {
		sizeArgs = []string{"--hosts", "100", "--duration", "1d", "--attacks", "all"}
	}
	args := append([]string{"simulate", "--format", format, "--labels=false",
		"--seed", cmp.Or(os.Getenv("FLOWSIEVE_SEED"), "1")}, sizeArgs...)
	reference := &referenceRun{log: mustRunCommand(t, args...), modelPath: filepath.Join(t.TempDir(), "model")}
	_, reference.recordCount = splitLog(reference.log, 1)
	baselineDir := t.TempDir()
	fullLogDir := t.TempDir()
	writeLogChunk(t, baselineDir, 0, mustRunCommand(t, append(args, "--attacks", "none", "--start", "2026-01-02")...))
	mustRunCommand(t, "train", baselineDir, "-o", reference.modelPath, "--epochs", "2")
	writeLogChunk(t, fullLogDir, 0, reference.log)
	standaloneServer := startServe(t, t.TempDir(), "--watch", fullLogDir, "--model", reference.modelPath)
	defer standaloneServer.kill()
	reference.health = standaloneServer.waitForRecords(reference.recordCount)
	reference.incidents = standaloneServer.describeIncidents()
	if len(reference.incidents) < 2 {
		t.Fatalf("standalone serve found %q, expected at least 2 incidents", reference.incidents)
	}
	return reference
}

// assertMatches waits until coordinatorProcess has processed all records, then compares its
// results with the reference.
func (r *referenceRun) assertMatches(t *testing.T, coordinatorProcess *testProcess) {
	t.Helper()
	actual := coordinatorProcess.waitForRecords(r.recordCount)
	expected := r.incidents
	actualIncidents := coordinatorProcess.describeIncidents()
	t.Logf("%d records, %d flows (reference: %d), %d incidents\n%s",
		actual.Records, actual.Flows, r.health.Flows, len(actualIncidents), gocmp.Diff(expected, actualIncidents))
	if actual.Records != r.health.Records || actual.Flows != r.health.Flows {
		t.Errorf("%d records and %d flows, expected %d and %d", actual.Records, actual.Flows, r.health.Records, r.health.Flows)
	}
	if diff := gocmp.Diff(expected, actualIncidents); diff != "" {
		t.Error(diff)
	}
}

// splitRoundRobin splits log by line into shardCount logs that each cover its whole time range.
func splitRoundRobin(log string, shardCount int) []string {
	header, lines := parseLogLines(log)
	builders := make([]strings.Builder, shardCount)
	for i, line := range lines {
		builders[i%shardCount].WriteString(line)
	}
	var shards []string
	for i := range builders {
		shards = append(shards, header+builders[i].String())
	}
	return shards
}

// distributeLog splits the log among fixtures. A Zeek log is split round-robin by line, so that
// each attack spans all sensors. An AWS log is split by time range, as AWS delivers it.
func (r *referenceRun) distributeLog(t *testing.T, fixtures []sensorFixture) {
	chunks, _ := splitLog(r.log, 8)
	if strings.HasPrefix(r.log, "#") {
		chunks = splitRoundRobin(r.log, len(fixtures))
	}
	for i, chunk := range chunks {
		writeLogChunk(t, fixtures[i%len(fixtures)].logDir, i, chunk)
	}
}

func TestSensorsMatchStandaloneServe(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"zeek", "aws"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			reference := newReferenceRun(t, format)
			for _, sensorCount := range []int{1, 2, 4} {
				dataDir := t.TempDir()
				address := findFreeAddress(t)
				coordinatorProcess := startServe(t, dataDir, "--nats-listen", address, "--model", reference.modelPath)
				coordinatorProcess.waitForURL()
				fixtures := registerSensors(t, dataDir, sensorCount)
				reference.distributeLog(t, fixtures)
				var sensors []*testProcess
				for _, fixture := range fixtures {
					sensors = append(sensors, fixture.startSensor(address, "--once", "--interval", "1h"))
				}
				reference.assertMatches(t, coordinatorProcess)
				for _, sensor := range sensors {
					if err := sensor.command.Wait(); err != nil {
						t.Fatal(err)
					}
				}
				var sentBytes uint64
				coordinatorProcess.waitUntil("the sensors report all records", func() bool {
					var recordCount uint64
					sentBytes = 0
					for _, sensor := range coordinatorProcess.fetchSensors() {
						if sensor.ModelCurrent && sensor.SpooledBytes == 0 {
							recordCount += sensor.RecordCount
							sentBytes += sensor.BytesSent
						}
					}
					return recordCount == uint64(reference.recordCount)
				})
				t.Logf("%d sensors sent %.2f%% of %d bytes",
					sensorCount, 100*float64(sentBytes)/float64(len(reference.log)), len(reference.log))
				coordinatorProcess.kill()
			}
		})
	}
}

func TestDirectoryPoolRecoversFromSensorFailure(t *testing.T) {
	t.Parallel()
	reference := newReferenceRun(t, "aws")
	dataDir := t.TempDir()
	address := findFreeAddress(t)
	poolDir := t.TempDir()
	chunks, _ := splitLog(reference.log, 4)
	for i, chunk := range chunks {
		directory := filepath.Join(poolDir, fmt.Sprint(i))
		if err := os.Mkdir(directory, 0o700); err != nil {
			t.Fatal(err)
		}
		writeLogChunk(t, directory, i, chunk)
	}
	fixtures := registerSensors(t, dataDir, 3, "--pool")
	coordinatorProcess := startServe(t, dataDir, "--nats-listen", address, "--model", reference.modelPath,
		"--pool", poolDir, "--settle", "10ms", "--pool-lease", "2s", "--sensor-silence", "5s")
	// This sensor leases work items that it cannot read, and is then killed.
	failingSensor := fixtures[0].startSensor(address, "--pool", t.TempDir())
	failingSensor.waitUntil("the sensor has leased a work item", func() bool {
		return strings.Contains(failingSensor.log.String(), "outside this sensor's --pool")
	})
	failingSensor.kill()
	fixtures[1].startSensor(address, "--pool", poolDir)
	fixtures[2].startSensor(address, "--pool", poolDir)
	reference.assertMatches(t, coordinatorProcess)
	coordinatorProcess.waitUntil("the histories have each flow once", func() bool {
		var flowCount int64
		for _, group := range coordinatorProcess.fetchAllPages(t, url.Values{"group_by": {"day"}}).Groups {
			flowCount += group.Flows
		}
		return flowCount == coordinatorProcess.fetchHealth().Flows
	})
	coordinatorProcess.waitUntil("the killed sensor is stale", func() bool {
		sensors := coordinatorProcess.fetchSensors()
		return sensors[0].Stale && !sensors[1].Stale && !sensors[2].Stale
	})
}

func TestBucketPoolRecoversFromRequestFailures(t *testing.T) {
	const objectCount = 600
	bucket := buckettest.New(t, "s3")
	for i := range objectCount {
		putFlowLogObject(t, bucket, time.Unix(1767603600+300*int64(i), 0).UTC(), 1+i)
	}
	bucket.Put("AWSLogs/notes/corrupt.gz", []byte("\x1f\x8b\x08 not gzip"))
	bucket.InjectFaults(20)
	dataDir := t.TempDir()
	address := findFreeAddress(t)
	poolURL := bucket.URL("AWSLogs/")
	fixtures := registerSensors(t, dataDir, 2, "--pool")
	coordinatorProcess := startServe(t, dataDir, "--nats-listen", address, "--pool", poolURL,
		"--since", "2026-01-01", "--pool-lease", "2s")
	for _, fixture := range fixtures {
		fixture.startSensor(address, "--pool", poolURL)
	}
	if health := coordinatorProcess.waitForRecords(objectCount); health.Records != objectCount || health.Flows != objectCount {
		t.Errorf("%d records and %d flows, expected %d of each", health.Records, health.Flows, objectCount)
	}
	coordinatorProcess.waitUntil("a sensor reports the corrupt file", func() bool {
		return slices.ContainsFunc(coordinatorProcess.fetchSensors(), func(sensor server.Sensor) bool {
			return strings.Contains(sensor.Error, "corrupt.gz")
		})
	})
}

func TestSensorReportsGapUntilFilledAndCountsCopiedRecordsOnce(t *testing.T) {
	t.Parallel()
	log := mustRunCommand(t, "simulate", "--format", "zeek", "--hosts", "25", "--duration", "3h", "--attacks", "none")
	chunks, recordCount := splitLog(log, 3)
	dataDir := t.TempDir()
	address := findFreeAddress(t)
	fixture := registerSensors(t, dataDir, 1)[0]
	coordinatorProcess := startServe(t, dataDir, "--nats-listen", address)
	writeLogChunk(t, fixture.logDir, 0, chunks[0])
	writeLogChunk(t, fixture.logDir, 2, chunks[2])
	sensor := fixture.startSensor(address)
	coordinatorProcess.waitUntil("the sensor reports the gap", func() bool {
		return slices.ContainsFunc(coordinatorProcess.fetchSensors(), func(status server.Sensor) bool {
			return strings.Contains(status.Error, "has no records from")
		})
	})
	sensor.kill()

	// The joined log has the missing records, and copies of all others in a different order.
	header, lines := parseLogLines(log)
	slices.Reverse(lines)
	writeLogChunk(t, fixture.logDir, 3, header+strings.Join(lines, ""))
	fixture.startSensor(address)
	coordinatorProcess.waitUntil("the sensor is healthy and has sent all records", func() bool {
		status := coordinatorProcess.fetchSensors()[0]
		return status.Error == "" && status.SpooledBytes == 0 && status.RecordCount >= uint64(recordCount)
	})
	if health := coordinatorProcess.waitForRecords(recordCount); health.Records != int64(recordCount) || health.Flows != int64(recordCount) {
		t.Errorf("%d records and %d flows, expected %d of each", health.Records, health.Flows, recordCount)
	}
}

// TestExactlyOnceDeliveryUnderFaults sends records through two sensors while each component is
// killed or partitioned in turn.
func TestExactlyOnceDeliveryUnderFaults(t *testing.T) {
	t.Parallel()
	for _, nodeCount := range []int{0, 3} {
		t.Run(fmt.Sprint(nodeCount, " nodes"), func(t *testing.T) {
			if nodeCount > 0 && !runLongTests {
				t.Skip("set FLOWSIEVE_LONG=1 to test a cluster with a one-minute partition")
			}
			t.Parallel()
			runFaultInjection(t, newReferenceRun(t, "aws"), nodeCount)
		})
	}
}

func runFaultInjection(t *testing.T, reference *referenceRun, nodeCount int) {
	dataDir := t.TempDir()
	addresses := []string{findFreeAddress(t)}
	partitionDuration := time.Second
	fixtures := registerSensors(t, dataDir, 2)
	brokerFlag := "--nats-listen"
	restartNode := func(int) {}
	var cluster []*testProcess
	if nodeCount > 0 {
		var configs []string
		addresses, configs = writeClusterConfigs(t, nodeCount, mustRunCommand(t, "sensor", "accounts", "--data", dataDir))
		brokerFlag = "--nats"
		partitionDuration = time.Minute
		cluster = make([]*testProcess, nodeCount)
		restartNode = func(i int) {
			cluster[i] = startProcess(t, cmp.Or(os.Getenv("FLOWSIEVE_NATS_SERVER"), "nats-server"), "-c", configs[i])
		}
		for i := range nodeCount {
			restartNode(i)
		}
	}
	proxy := newPartitionProxy(t, addresses...)
	urls := []string{proxy.urls, strings.Join(addresses, ",")}
	startCoordinator := func() *testProcess {
		return startServe(t, dataDir, brokerFlag, urls[1], "--model", reference.modelPath)
	}
	coordinatorProcess := startCoordinator()
	sensors := []*testProcess{fixtures[0].startSensor(urls[0]), fixtures[1].startSensor(urls[1])}

	chunks, _ := splitLog(reference.log, 12)
	chunkIndex := 0
	recordCount := 0
	rng := newKillTimeRNG(t)
	// writeNextChunks writes one chunk for each sensor, then sleeps for a random time, so that the
	// next fault can interrupt processing. Each sensor has a contiguous half of the log, because a
	// gap in its input is a health problem.
	writeNextChunks := func() {
		for i, fixture := range fixtures {
			chunk := chunks[i*len(chunks)/len(fixtures)+chunkIndex]
			writeLogChunk(t, fixture.logDir, chunkIndex, chunk)
			_, chunkRecordCount := splitLog(chunk, 1)
			recordCount += chunkRecordCount
		}
		chunkIndex++
		time.Sleep(time.Duration(rng.Int64N(int64(400 * time.Millisecond))))
	}
	waitForDelivery := func(phase string) {
		start := time.Now()
		coordinatorProcess.waitUntil("all records are delivered "+phase, func() bool {
			return coordinatorProcess.fetchHealth().Records >= int64(recordCount)
		})
		t.Logf("all records were delivered %v %s", time.Since(start).Round(100*time.Millisecond), phase)
	}
	writeNextChunks()
	waitForDelivery("after the start")

	writeNextChunks()
	for i, fixture := range fixtures {
		sensors[i].kill()
		sensors[i] = fixture.startSensor(urls[i])
	}
	waitForDelivery("after the sensors were killed")

	proxy.partitioned.Store(true)
	writeNextChunks()
	time.Sleep(partitionDuration)
	if actual := coordinatorProcess.fetchHealth().Records; actual >= int64(recordCount) {
		t.Fatalf("%d records were delivered during the partition, expected fewer", actual)
	}
	proxy.partitioned.Store(false)
	waitForDelivery("after the partition")

	// Killing every node in turn ensures that the stream leader is killed once.
	for i := range 3 {
		writeNextChunks()
		if nodeCount > 0 {
			cluster[i].kill()
			waitForDelivery(fmt.Sprint("after node ", i, " was killed"))
			restartNode(i)
			cluster[i].waitUntil("the node is ready", func() bool {
				return strings.Contains(cluster[i].log.String(), "Server is ready")
			})
		}
		coordinatorProcess.kill()
		coordinatorProcess = startCoordinator()
	}
	reference.assertMatches(t, coordinatorProcess)
	coordinatorProcess.waitUntil("all sensors are healthy", func() bool {
		return !slices.ContainsFunc(coordinatorProcess.fetchSensors(), func(sensor server.Sensor) bool {
			return sensor.Error != "" || sensor.SpooledBytes > 0 || !sensor.ModelCurrent
		})
	})
	reference.assertMatches(t, coordinatorProcess)
}

// writeClusterConfigs writes a configuration file for each NATS node, as in the deployment
// documentation.
func writeClusterConfigs(t *testing.T, nodeCount int, accountsConfig string) (addresses, configs []string) {
	var routes []string
	for range nodeCount {
		addresses = append(addresses, findFreeAddress(t))
		routes = append(routes, findFreeAddress(t))
	}
	for i := range nodeCount {
		dir := t.TempDir()
		configs = append(configs, filepath.Join(dir, "nats.conf"))
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream {store_dir: %q, sync_interval: always}\n"+
			"cluster {name: test, listen: %q, routes: [\"nats://%s\"]}\naccounts {\n%s}\n",
			i, addresses[i], dir, routes[i], strings.Join(routes, `", "nats://`), accountsConfig)
		if err := os.WriteFile(configs[i], []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return addresses, configs
}

// A coordinator without a model trains one on its sensor's samples, and the sensor loads it
// without a restart.
func TestSensorLoadsModelTrainedByCoordinator(t *testing.T) {
	t.Parallel()
	chunks, recordCount := splitLog(mustRunCommand(t, "simulate", "--format", "zeek", "--hosts", "100",
		"--duration", "12h", "--attacks", "none"), 4)
	dataDir := t.TempDir()
	address := findFreeAddress(t)
	fixture := registerSensors(t, dataDir, 1)[0]
	sensor := fixture.startSensor(address) // before there is a centre
	coordinatorProcess := startServe(t, dataDir, "--nats-listen", address, "--epochs", "2")
	for i, chunk := range chunks[:3] {
		writeLogChunk(t, fixture.logDir, i, chunk)
	}
	sensor.waitUntil("the sensor has loaded a model", func() bool {
		return strings.Contains(sensor.log.String(), "using the coordinator's model")
	})
	writeLogChunk(t, fixture.logDir, 3, chunks[3])
	health := coordinatorProcess.waitForRecords(recordCount)
	if health.Records != int64(recordCount) || health.Flows != int64(recordCount) {
		t.Errorf("%d records and %d flows, expected %d of each", health.Records, health.Flows, recordCount)
	}
	coordinatorProcess.waitUntil("the sensor reports the active model", func() bool {
		return coordinatorProcess.fetchSensors()[0].Model != "" && coordinatorProcess.fetchSensors()[0].ModelCurrent
	})

	mustRunCommand(t, "sensor", "remove", "edge-0", "--data", dataDir)
	sensor.waitUntil("the sensor's credentials are rejected", func() bool {
		return strings.Contains(sensor.log.String(), "rejected the credentials")
	})
}
