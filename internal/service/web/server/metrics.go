package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/input/stream"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/console"
)

func (s *Server) newMetricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// ContinueOnError serves the remaining metrics if one collector fails.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// collector reads the service's state at each scrape.
type collector struct{ *Server }

// Describe sends no descriptors, which makes the collector unchecked, because the set of inputs
// and sensors is dynamic.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	emitter := metricEmitter{metrics: metrics}
	health := c.collectHealth()
	emitter.withLabel("version", c.Version).emit("build_info", "The running version.", 1)
	emitter.emitServiceMetrics(&health)
	for _, input := range health.Feeds {
		emitter.withLabel("input", input.Name).withLabel("kind", string(input.Kind)).emitInputMetrics(&input)
	}
	for _, sensor := range health.Sensors {
		emitter.withLabel("sensor", sensor.Name).emitSensorMetrics(&sensor)
	}
	for _, destination := range health.Notifications {
		destinationEmitter := emitter.withLabel("destination", destination.Name)
		destinationEmitter.emit("notifications_pending", "Events queued in the outbox.", float64(destination.Pending))
		destinationEmitter.emit("notifications_delivered_total", "Events delivered.", float64(destination.Delivered))
		destinationEmitter.emit("notifications_failures_total", "Failed delivery attempts.", float64(destination.Failures))
		destinationEmitter.emit("notifications_refused_total",
			"Events skipped because the destination rejected them but accepted later events.", float64(destination.Refused))
		destinationEmitter.emit("notifications_failing", "1 if the last attempt failed.", boolToFloat(destination.Error != ""))
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	for _, collect := range []func(context.Context, Service) error{emitter.emitIncidentMetrics, emitter.emitModelMetrics} {
		if err := collect(ctx, c.Service); err != nil {
			c.Log.Error("collecting metrics failed", "error", err)
		}
	}
}

// metricEmitter sends metrics with a common set of labels.
type metricEmitter struct {
	metrics                 chan<- prometheus.Metric
	labelNames, labelValues []string
}

func (e metricEmitter) withLabel(label, value string) metricEmitter {
	return metricEmitter{
		e.metrics, append(slices.Clip(e.labelNames), label),
		append(slices.Clip(e.labelValues), strings.ToValidUTF8(value, "\uFFFD")),
	}
}

// emit sends a counter if name ends in _total, and otherwise a gauge.
func (e metricEmitter) emit(name, help string, value float64) {
	valueType := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		valueType = prometheus.CounterValue
	}
	e.metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("flowsieve_"+name, help, e.labelNames, nil),
		valueType, value, e.labelValues...)
}

func boolToFloat(value bool) float64 {
	if value {
		return 1
	}
	return 0
}

// toUnixSeconds returns timestamp in Unix seconds, or 0 for the zero time.
func toUnixSeconds(timestamp time.Time) float64 { return float64(max(0, timestamp.UnixMilli())) / 1000 }

func (e metricEmitter) emitServiceMetrics(health *console.Health) {
	e.emit("problems", "Number of problems that /api/v1/health lists.", float64(len(health.Problems)))
	e.emit("records_total", "Records accepted.", float64(health.Records))
	e.emit("records_damaged_total", "Malformed records.", float64(health.Malformed))
	e.emit("flows", "Flows analysed. Stitching late records can merge two flows into one.", float64(health.Flows))
	e.emit("newest_flow_timestamp_seconds", "Event time of the newest analysed flow.", toUnixSeconds(health.Newest))
	e.emit("delay_seconds", "Latency from reading to analysis of the latest records.", health.Delay.Seconds())
	e.emit("learning", "1 until the first model is trained.", boolToFloat(health.Learning))
	e.emit("store_bytes", "Size of the store on disk.", float64(health.StoreBytes))
	e.emit("history_bytes", "Size of the flow history on disk.", float64(health.History.Bytes))
	e.emit("history_oldest_flow_timestamp_seconds", "Start of the earliest flow in the history.", toUnixSeconds(health.History.Oldest))
	e.emit("store_failing", "1 while the store cannot be written.", boolToFloat(health.StoreError != ""))
}

func (e metricEmitter) emitInputMetrics(input *stream.Health) {
	e.emit("input_records_total", "Records that the input delivered.", float64(input.RecordCount))
	e.emit("input_dropped_total", "Datagrams or packets lost to overload.", float64(input.DroppedCount))
	e.emit("input_lag_seconds", "Wall-clock time minus the event time of the latest records.", input.Lag.Seconds())
	e.emit("input_backlog_bytes", "Bytes of input that are not yet read.", float64(input.BacklogBytes))
	e.emit("input_last_record_timestamp_seconds",
		"Time at which the input last delivered a record.", toUnixSeconds(input.LastRecordTime))
	e.emit("input_unreadable_files", "Files that cannot be read.", float64(input.FileErrorCount))
	e.emit("input_silent", "1 if the input is stale: no record within --silence.", boolToFloat(input.Stale))
	e.emit("input_failing", "1 while reading the input fails.", boolToFloat(input.Error != ""))
	for reason, recordCount := range input.SkippedCounts {
		e.withLabel("reason", reason).emit("input_skipped_total", "Records that the input skipped.", float64(recordCount))
	}
}

func (e metricEmitter) emitSensorMetrics(sensor *Sensor) {
	e.withLabel("model", sensor.Model).withLabel("version", sensor.Version).emit("sensor_info",
		"The sensor's model and version.", 1)
	e.emit("sensor_model_current", "1 if the sensor scores with the active model.", boolToFloat(sensor.ModelCurrent))
	e.emit("sensor_records_per_second", "Records that the sensor reads per second.", sensor.RecordsPerSecond)
	e.emit("sensor_lag_seconds", "Wall-clock time minus the event time of the sensor's latest records.", sensor.Lag.Seconds())
	e.emit("sensor_last_contact_timestamp_seconds",
		"Time of the last contact with the sensor.", toUnixSeconds(sensor.LastContact))
	e.emit("sensor_silent", "1 if the sensor is stale: no contact within --sensor-silence.", boolToFloat(sensor.Stale))
	e.emit("sensor_failing", "1 while the sensor reports an error.", boolToFloat(sensor.Error != ""))
	e.emit("sensor_records_total", "Records that the sensor read.", float64(sensor.RecordCount))
	e.emit("sensor_dropped_total", "Records that the sensor dropped.", float64(sensor.DroppedCount))
	e.emit("sensor_sent_bytes_total", "Bytes that the sensor sent.", float64(sensor.BytesSent))
	e.emit("sensor_spooled_bytes", "Unsent bytes in the sensor's spool.", float64(sensor.SpooledBytes))
}

// emitIncidentMetrics includes zero counts, so that alert rules always have a series.
func (e metricEmitter) emitIncidentMetrics(ctx context.Context, service Service) error {
	return cmp.Or(
		e.emitIncidentCounts(ctx, service, store.Query{}, "incidents", "Stored incidents that are not suppressed."),
		e.emitIncidentCounts(ctx, service, store.Query{Activities: []store.Activity{store.ActivityOngoing}},
			"incidents_ongoing", "Stored incidents that are not suppressed, and whose traffic continues."))
}

func (e metricEmitter) emitIncidentCounts(ctx context.Context, service Service, query store.Query, name, help string) error {
	counts, err := service.CountIncidents(ctx, query)
	if err != nil {
		return err
	}
	for severity := finding.Low; severity <= finding.Critical; severity++ {
		for _, status := range []store.Status{store.StatusOpen, store.StatusAcknowledged, store.StatusClosed} {
			incidentCount := 0
			i := slices.IndexFunc(counts, func(count store.IncidentCount) bool {
				return count.Severity == severity && count.Status == status
			})
			if i >= 0 {
				incidentCount = counts[i].Incidents
			}
			e.withLabel("severity", severity.String()).withLabel("status", string(status)).emit(name, help, float64(incidentCount))
		}
	}
	return nil
}

func (e metricEmitter) emitModelMetrics(ctx context.Context, service Service) error {
	baseline, err := service.Baseline(ctx)
	if err != nil {
		return err
	}
	for _, version := range baseline.Versions {
		if version.Active {
			e.withLabel("model", version.Hash).withLabel("method", version.Method).emit("model_version",
				"Version number of the active model.", float64(version.Version))
			e.emit("model_allowed_rate", "Target false-positive rate of the active model.", version.FPR)
			e.emit("model_achieved_rate", "Fraction of the last day's flows that the model flagged.", baseline.AchievedRate)
			e.emit("model_drift", "Maximum drift of any feature, from 0 to 1.", baseline.Drift)
		}
	}
	return nil
}
