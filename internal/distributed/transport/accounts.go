package transport

import (
	"fmt"
	"strings"
)

const coordinatorAccount = "flowsieve"

// grant is a subject in the coordinator's account to which a sensor may send requests, or may subscribe.
type grant struct {
	subject string
	// perSensor marks subject as a prefix, to which the sensor's name and suffix are appended.
	perSensor bool
	suffix    string
	// isSubscription lets the sensor receive the subject's messages instead of sending them.
	isSubscription bool
	// poolOnly restricts the grant to pool sensors.
	poolOnly bool
}

const jetStreamAPI = "$JS.API"

// sensorGrants is the complete list of a sensor's permissions.
var sensorGrants = []grant{
	{subject: messagePrefix, perSensor: true},
	{subject: statusPrefix, perSensor: true},
	{subject: searchPrefix, perSensor: true, suffix: ".*", isSubscription: true},
	{subject: answerPrefix, perSensor: true, suffix: ".*"},
	{subject: jetStreamAPI + ".STREAM.INFO." + modelStream},
	{subject: jetStreamAPI + ".DIRECT.GET." + modelStream},
	{subject: jetStreamAPI + ".DIRECT.GET." + modelStream + ".>"},
	{subject: jetStreamAPI + ".CONSUMER.INFO." + workStream + "." + poolConsumer, poolOnly: true},
	{subject: jetStreamAPI + ".CONSUMER.MSG.NEXT." + workStream + "." + poolConsumer, poolOnly: true},
	// Acknowledgement subjects have two formats. The newer one starts with a domain and an account
	// hash.
	{subject: "$JS.ACK." + workStream + "." + poolConsumer + ".*.*.*.*.*", poolOnly: true},
	{subject: "$JS.ACK.*.*." + workStream + "." + poolConsumer + ".*.*.*.*.>", poolOnly: true},
}

func (g grant) subjectFor(sensor string) string {
	if g.perSensor {
		return g.subject + sensor + g.suffix
	}
	return g.subject
}

// getExportType returns the NATS name of the grant's kind of export.
func (g grant) getExportType() string {
	if g.isSubscription {
		return "stream"
	}
	return "service"
}

// FormatAccounts returns the entries of a NATS server's accounts block for the coordinator and
// sensors. They contain only public keys.
func (r *SensorRegistry) FormatAccounts(sensors []RegisteredSensor) string {
	var text strings.Builder
	key, _ := r.coordinator.publicKey() // validated by OpenSensorRegistry
	fmt.Fprintf(&text, "%q: {\n  jetstream: enabled\n  users: [{nkey: %q}]\n  exports: [\n", coordinatorAccount, key)
	for _, permission := range sensorGrants {
		fmt.Fprintf(&text, "    {%s: %q}\n", permission.getExportType(), permission.subjectFor("*"))
	}
	text.WriteString("  ]\n}\n")
	for _, sensor := range sensors {
		fmt.Fprintf(&text, "%q: {\n  users: [{nkey: %q}]\n  imports: [\n", coordinatorAccount+"-"+sensor.Name, sensor.PublicKey)
		for _, permission := range sensorGrants {
			if subject := permission.subjectFor(sensor.Name); sensor.InPool || !permission.poolOnly {
				fmt.Fprintf(&text, "    {%s: {account: %q, subject: %q}, to: %q}\n",
					permission.getExportType(), coordinatorAccount, subject, strings.Replace(subject, jetStreamAPI, apiPrefix, 1))
			}
		}
		text.WriteString("  ]\n}\n")
	}
	return text.String()
}
