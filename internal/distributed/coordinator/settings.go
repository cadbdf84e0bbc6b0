package coordinator

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/flowsieve/flowsieve/internal/distributed/transport"
)

// Settings configures how serve connects to its sensors. Zero values select defaults.
type Settings struct {
	// ListenAddress is the address of the embedded broker (--nats-listen).
	ListenAddress string
	// URL selects an external cluster instead (--nats). CAFile holds the certificate authorities
	// trusted for it (--nats-ca).
	URL    string
	CAFile string
	// ReplicaCount is the number of replicas of each stream. The default in a cluster is 3.
	ReplicaCount int
	// MaxQueueBytes limits the size of the broker's message stream.
	MaxQueueBytes int64

	// PoolSources lists the directories and buckets that pool sensors share (--pool).
	PoolSources []string
	// LeaseDuration is how long a work item stays assigned without a renewal.
	LeaseDuration time.Duration
	// IdleTimeout is the time without a status after which a sensor is reported as silent.
	IdleTimeout time.Duration
}

const (
	defaultMaxQueueBytes = 1 << 30
	// Both exceed the time for a leader election plus a sensor's reconnection.
	defaultLeaseDuration = 30 * time.Second
	defaultIdleTimeout   = time.Minute
)

// Enabled reports whether a broker is configured.
func (s Settings) Enabled() bool { return s.ListenAddress != "" || s.URL != "" }

// WithDefaults returns s with zero values replaced by defaults.
func (s Settings) WithDefaults() Settings {
	s.MaxQueueBytes = cmp.Or(s.MaxQueueBytes, defaultMaxQueueBytes)
	s.LeaseDuration = cmp.Or(s.LeaseDuration, defaultLeaseDuration)
	s.IdleTimeout = cmp.Or(s.IdleTimeout, defaultIdleTimeout)
	return s
}

// Validate checks s without accessing the network or the file system.
func (s Settings) Validate() error {
	switch {
	case s.ListenAddress != "" && s.URL != "":
		return errors.New("give either --nats-listen (embedded broker) or --nats (external cluster), not both")
	case s.URL == "" && (s.CAFile != "" || s.ReplicaCount != 0):
		return errors.New("--nats-ca and --nats-replicas require an external cluster, set with --nats")
	case len(s.PoolSources) > 0 && !s.Enabled():
		return errors.New("--pool is read by sensors, so it needs --nats-listen or --nats")
	case s.ReplicaCount < 0 || s.LeaseDuration < 0 || s.IdleTimeout < 0:
		return errors.New("--nats-replicas, --pool-lease and --sensor-silence cannot be negative")
	case s.MaxQueueBytes != 0 && s.MaxQueueBytes < 2*transport.MaxMessageSize:
		// The chunks of a message stay in the queue until it is complete.
		return fmt.Errorf("--nats-queue must be at least %dMiB, twice the maximum message size", 2*transport.MaxMessageSize>>20)
	case s.URL != "":
		return transport.Endpoint{URLs: s.URL}.Validate()
	case s.ListenAddress != "":
		if _, _, err := net.SplitHostPort(s.ListenAddress); err != nil {
			return fmt.Errorf("--nats-listen %q is not HOST:PORT; use 10.0.0.5:4222, or :4222 for all interfaces", s.ListenAddress)
		}
	}
	return nil
}
