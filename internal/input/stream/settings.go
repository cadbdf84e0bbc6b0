package stream

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Settings selects and configures the feeds. Zero durations use their defaults.
type Settings struct {
	// Watch lists files, directories and bucket URLs, and "-" for standard input (--watch).
	Watch []string
	// Netflow lists the UDP addresses that receive NetFlow, IPFIX and sFlow (--netflow).
	Netflow []string
	// Exporters lists the senders whose datagrams are accepted (--exporter). If it is empty, all are.
	Exporters []netip.Prefix
	// Interfaces lists the network interfaces to capture on (--interface).
	Interfaces []string

	// PollInterval is the time between polls of files and directories (--poll).
	PollInterval time.Duration
	// BucketPollInterval is the time between bucket listings (--bucket-poll).
	BucketPollInterval time.Duration
	// FileIdleTimeout is how long a file must be unchanged to count as final (--settle).
	FileIdleTimeout time.Duration
	// StaleTimeout is the time without a record after which a feed is reported as silent
	// (--silence).
	StaleTimeout time.Duration

	// Since is the text that source.Options.Since was parsed from. While it is unchanged, a relative
	// value such as "2d" keeps the time that it resolved to at first startup, so downtime leaves no
	// gap.
	Since string

	// FingerprintDirectory holds the index of delivered records, and belongs to one set of
	// checkpoints. Without it, only copies of entire files are recognized.
	FingerprintDirectory string
	// AcceptAnyTable reads tables that have no flow field, for a model that was trained on them.
	AcceptAnyTable bool

	// Once reads the current content of Watch, treating every file as final, and stops.
	Once bool
	// Logger, if set, receives rate-limited warnings about unreadable input.
	Logger *slog.Logger
}

const (
	defaultPollInterval = time.Second
	// List requests are billed, and cloud providers deliver logs every few minutes at most.
	defaultBucketPollInterval = 30 * time.Second
	// The delay affects only an unterminated last line: complete lines are read immediately.
	defaultFileIdleTimeout = 10 * time.Second
	// Google Cloud's sinks and Zeek's archives deliver once an hour.
	defaultStaleTimeout = 90 * time.Minute
)

// WithDefaults returns the settings with zero durations replaced by their defaults.
func (s Settings) WithDefaults() Settings {
	s.PollInterval = cmp.Or(s.PollInterval, defaultPollInterval)
	s.BucketPollInterval = cmp.Or(s.BucketPollInterval, defaultBucketPollInterval)
	s.FileIdleTimeout = cmp.Or(s.FileIdleTimeout, defaultFileIdleTimeout)
	s.StaleTimeout = cmp.Or(s.StaleTimeout, defaultStaleTimeout)
	return s
}

// IsEmpty reports whether the settings name no input.
func (s Settings) IsEmpty() bool { return len(s.Watch)+len(s.Netflow)+len(s.Interfaces) == 0 }

// Validate returns an error for settings that are invalid on any machine.
func (s Settings) Validate() error {
	switch {
	case s.PollInterval < 0 || s.BucketPollInterval < 0 || s.FileIdleTimeout < 0 || s.StaleTimeout < 0:
		return errors.New("--poll, --bucket-poll, --settle and --silence cannot be negative")
	case slices.Contains(slices.Concat(s.Watch, s.Netflow, s.Interfaces), ""):
		return errors.New("--watch, --netflow and --interface cannot be empty")
	case s.Once && len(s.Netflow)+len(s.Interfaces) > 0:
		return errors.New("--netflow and --interface are continuous inputs and cannot be used with --once")
	}
	for _, address := range s.Netflow {
		if len(s.Exporters) == 0 && (!strings.Contains(address, ":") || strings.HasPrefix(address, ":")) {
			return fmt.Errorf("--netflow %s would accept any sender on every address; "+
				"list the allowed senders with --exporter, or specify an address, such as 10.0.0.5:2055", address)
		}
	}
	return nil
}
