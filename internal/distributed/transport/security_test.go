package transport

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

func TestSensorCanAccessOnlyItsOwnSubjects(t *testing.T) {
	env := newFixture(t)
	authorizedClient := env.addSensor("authorized", false)
	untrustedClient := env.addSensor("untrusted", false)
	env.requireNoError(env.session.PublishConfig(t.Context(), "genuine", []byte("model")))
	env.requireNoError(env.session.PublishWorkItem(t.Context(), "a", []byte("secret")))
	subscription := must(untrustedClient.conn.SubscribeSync(">"))
	env.requireNoError(untrustedClient.conn.Flush())
	env.requireNoError(authorizedClient.PublishStatus([]byte("secret")))
	env.requireNoError(authorizedClient.Send(t.Context(), &Message{Body: []byte("secret")}))
	modelSequence := must(must(env.client.jetStream.Stream(t.Context(), modelStream)).Info(t.Context())).State.LastSeq

	for _, subject := range []string{"$O.models.M.Y3VycmVudA==", "$O.models.C.x", messagePrefix + "authorized", workPrefix + "b"} {
		env.requireNoError(untrustedClient.conn.Publish(subject, []byte("forged")))
		// The broker does not check permissions on a reply subject.
		env.requireNoError(untrustedClient.conn.PublishRequest(apiPrefix+".DIRECT.GET."+modelStream, subject, []byte(`{"seq":1}`)))
	}
	for _, prefix := range []string{jetStreamAPI, apiPrefix} {
		for _, operation := range []string{
			"DIRECT.GET." + messageStream, "STREAM.MSG.GET." + messageStream, "STREAM.PURGE." + messageStream, "STREAM.DELETE." + modelStream,
			"CONSUMER.CREATE." + messageStream, "CONSUMER.MSG.NEXT." + workStream + "." + poolConsumer,
		} {
			env.requireNoError(untrustedClient.conn.PublishRequest(prefix+"."+operation, "answers", []byte(`{"seq":1}`)))
		}
	}
	if id, body, err := untrustedClient.FetchConfig(t.Context(), ""); err != nil || id != "genuine" || string(body) != "model" {
		t.Errorf("the sensor configuration changed to %q, %q: %v", id, body, err)
	}
	env.requireNoError(untrustedClient.Send(t.Context(), &Message{Body: []byte("own")}))

	messageCount := 0
	for natsMessage, err := subscription.NextMsg(100 * time.Millisecond); err == nil; natsMessage, err = subscription.NextMsg(100 * time.Millisecond) {
		messageCount++
		if strings.Contains(string(natsMessage.Data), "secret") {
			t.Errorf("the sensor read %q on %s", natsMessage.Data, natsMessage.Subject)
		}
	}
	if messageCount == 0 {
		t.Error("the subscription did not receive the sensor's own messages")
	}
	for stream, expected := range map[string]uint64{modelStream: modelSequence, messageStream: 2, workStream: 1} {
		if actual := must(
			env.client.jetStream.Stream(t.Context(), stream),
		).CachedInfo().State; actual.LastSeq != expected ||
			actual.Msgs == 0 {
			t.Errorf("%s has %d messages up to sequence %d, expected %d", stream, actual.Msgs, actual.LastSeq, expected)
		}
	}
}

func TestBrokerRequiresCredentialsAndTLS(t *testing.T) {
	env := newFixture(t)
	address := env.broker.Address()
	if conn, err := nats.Connect(address, nats.Secure(&tls.Config{InsecureSkipVerify: true})); err == nil {
		conn.Close()
		t.Error("a client without credentials connected")
	}
	sensorClient := env.addSensor("edge", false)
	if !sensorClient.conn.TLSRequired() {
		t.Error("the broker does not require TLS")
	}
	env.requireNoError(env.registry.Remove("edge"))
	env.reloadSensors()
	waitForConnectionError(t, sensorClient, "rejected the credentials")

	foreignCredentials := must(must(OpenSensorRegistry(t.TempDir())).Add("edge", false))
	waitForConnectionError(t, openTestClient(t, Endpoint{URLs: address}, foreignCredentials), "neither pinned in the credentials")
}

// startExternalServer starts a standalone NATS server on loopback and returns its address.
func startExternalServer(t *testing.T, config string, tlsConfig *tls.Config) string {
	options := new(server.Options)
	if err := options.ProcessConfigString(config); err != nil {
		t.Fatal(err)
	}
	options.Host = "127.0.0.1"
	options.Port = server.RANDOM_PORT
	options.NoSigs = true
	options.TLSConfig = tlsConfig
	options.TLSTimeout = 30
	natsServer := must(server.NewServer(options))
	natsServer.Start()
	t.Cleanup(natsServer.Shutdown)
	if !natsServer.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return natsServer.Addr().String()
}

func TestExternalBrokers(t *testing.T) {
	registry := must(OpenSensorRegistry(t.TempDir()))
	credentials := must(registry.Add("edge", false))
	accounts := "accounts {\n" + registry.FormatAccounts(must(registry.ListSensors())) + "}"
	waitForConnectionError(
		t,
		openTestClient(t, Endpoint{URLs: startExternalServer(t, "port: 1", nil)}, credentials),
		"does not require authentication",
	)

	plaintextAddress := startExternalServer(t, accounts, nil)
	waitUntilSuccess(t, openTestClient(t, Endpoint{URLs: plaintextAddress}, credentials).conn.checkConnected)
	// 0.0.0.0 reaches this machine, but is not a loopback address.
	_, port, _ := net.SplitHostPort(plaintextAddress)
	waitForConnectionError(
		t,
		openTestClient(t, Endpoint{URLs: "0.0.0.0:" + port}, credentials),
		"required on a non-loopback address",
	)

	issuer := httptest.NewTLSServer(nil) // only for its certificate, which is valid for 127.0.0.1
	issuer.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(
		caFile,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}),
		0o600,
	); err != nil {
		t.Fatal(err)
	}
	tlsAddress := startExternalServer(t, accounts, &tls.Config{Certificates: issuer.TLS.Certificates})
	waitUntilSuccess(t, openTestClient(t, Endpoint{URLs: tlsAddress, CAFile: caFile}, credentials).conn.checkConnected)
	waitForConnectionError(t, openTestClient(t, Endpoint{URLs: tlsAddress}, credentials), "nor signed by a trusted authority")
	waitForConnectionError(
		t,
		openTestClient(t, Endpoint{URLs: strings.Replace(tlsAddress, "127.0.0.1", "localhost", 1), CAFile: caFile}, credentials),
		"not localhost",
	)
}

func TestChunksRespectMaxPayload(t *testing.T) {
	registry := must(OpenSensorRegistry(t.TempDir()))
	credentials := must(registry.Add("edge", false))
	endpoint := Endpoint{
		URLs: startExternalServer(
			t,
			"max_payload: 16KB\njetstream {store_dir: '"+t.TempDir()+"'}\naccounts {\n"+registry.FormatAccounts(
				must(registry.ListSensors()),
			)+"}",
			nil,
		),
	}
	coordinatorClient := must(OpenCoordinatorClient(endpoint, registry.CoordinatorCredentials(), nil))
	sensorClient := openTestClient(t, endpoint, credentials)
	defer coordinatorClient.Close()
	session := must(coordinatorClient.OpenSession(t.Context(), testStreamOptions))
	if err := session.PublishConfig(t.Context(), "a", randomBytes(100_000)); err != nil {
		t.Fatal(err)
	}
	_, model, err := sensorClient.FetchConfig(t.Context(), "")
	if err == nil {
		err = sensorClient.Send(t.Context(), &Message{Body: model})
	}
	if actual := must(session.Receive(context.Background())); err != nil || len(actual.Body) != 100_000 {
		t.Fatal(err)
	}
}

func TestStartBrokerFailsWhenPortIsInUse(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	if _, err := StartBroker(
		listener.Addr().String(),
		must(OpenSensorRegistry(t.TempDir())),
		slog.New(slog.DiscardHandler),
	); err == nil ||
		!strings.Contains(err.Error(), "in use") {
		t.Fatal(err)
	}
}

func TestEndpointValidation(t *testing.T) {
	for urls, valid := range map[string]bool{
		"nats://a:4222, tls://b": true, "[::1]:4222": true, "coordinator": true,
		"": false, "a,": false, "http://a": false, "nats://user:hunter2@a": false,
	} {
		if err := (Endpoint{URLs: urls}).Validate(); (err == nil) != valid ||
			err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", urls, err)
		}
	}
}
