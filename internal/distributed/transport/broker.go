package transport

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Broker is a NATS server embedded in the coordinator. It always requires credentials and TLS,
// and syncs each message to disk before acknowledging it.
type Broker struct {
	server        *server.Server
	registry      *SensorRegistry
	listenAddress *net.TCPAddr
	tlsConfig     *tls.Config
	sensors       []RegisteredSensor
}

// startupTimeout is how long the embedded server may take to accept connections.
const startupTimeout = time.Minute

// StartBroker listens on address for the sensors in registry.
func StartBroker(address string, registry *SensorRegistry, log *slog.Logger) (*Broker, error) {
	tlsConfig := &tls.Config{Certificates: []tls.Certificate{registry.certificate}, MinVersion: tls.VersionTLS13}
	broker := &Broker{registry: registry, tlsConfig: tlsConfig}
	var err error
	broker.listenAddress, err = net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	broker.sensors, err = registry.ListSensors()
	if err != nil {
		return nil, err
	}
	options, err := broker.buildOptions(broker.sensors)
	if err != nil {
		return nil, err
	}
	broker.server, err = server.NewServer(options)
	if err != nil {
		return nil, err
	}
	logger := brokerLogger{log, make(chan error, 1)}
	broker.server.SetLoggerV2(logger, false, false, false)
	broker.server.Start()
	select {
	case err = <-logger.fatalErrors:
	default:
		if broker.server.ReadyForConnections(startupTimeout) {
			return broker, nil
		}
		err = fmt.Errorf("embedded NATS server not ready after %s", startupTimeout)
	}
	broker.Close()
	return nil, fmt.Errorf("starting the broker: %w", err)
}

func (b *Broker) buildOptions(sensors []RegisteredSensor) (*server.Options, error) {
	options := new(server.Options)
	if err := options.ProcessConfigString("accounts {\n" + b.registry.FormatAccounts(sensors) + "}\n"); err != nil {
		return nil, err
	}
	if b.listenAddress.IP != nil {
		options.Host = b.listenAddress.IP.String()
	}
	options.Port = b.listenAddress.Port
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	options.NoSigs = true
	options.TLSConfig = b.tlsConfig
	options.TLSTimeout = requestTimeout.Seconds()
	options.AuthTimeout = requestTimeout.Seconds()
	options.JetStream = true
	options.StoreDir = b.registry.directory
	options.SyncAlways = true
	return options, nil
}

// Address returns the listening address.
func (b *Broker) Address() string { return b.server.Addr().String() }

// SetSensors replaces the set of authorized sensors and disconnects all others.
func (b *Broker) SetSensors(sensors []RegisteredSensor) error {
	if slices.Equal(sensors, b.sensors) {
		return nil
	}
	// An account created by a reload receives its imports only on the next reload.
	for range 2 {
		options, err := b.buildOptions(sensors)
		if err != nil {
			return err
		}
		if err := b.server.ReloadOptions(options); err != nil {
			return err
		}
	}
	b.sensors = sensors
	return nil
}

// Close stops the broker.
func (b *Broker) Close() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

// brokerLogger forwards the NATS server's warnings and errors, and discards lower levels.
type brokerLogger struct {
	log         *slog.Logger
	fatalErrors chan error
}

func (l brokerLogger) Fatalf(format string, args ...any) {
	select {
	case l.fatalErrors <- fmt.Errorf(format, args...):
	default:
	}
}

func (l brokerLogger) Errorf(format string, args ...any) { l.Warnf(format, args...) }

func (l brokerLogger) Warnf(format string, args ...any) {
	l.log.Warn("broker", "message", fmt.Sprintf(format, args...))
}

func (brokerLogger) Noticef(string, ...any) {}
func (brokerLogger) Debugf(string, ...any)  {}
func (brokerLogger) Tracef(string, ...any)  {}
