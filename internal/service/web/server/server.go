// Package server is the HTTP server of the serve command. It serves the console, the JSON API,
// health and metrics through one [auth.Authenticator].
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/matching"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/auth"
	"github.com/flowsieve/flowsieve/internal/service/web/console"
)

// Service is the subset of [live.Service] that the server uses.
type Service interface {
	console.Service
	auth.Users
	UpdateUsers(context.Context, func(*store.Tx) error) error
	Health() live.Health
	ListIncidentRows(context.Context, store.Query) ([]int64, error)
	GetIncidentsByRow(ctx context.Context, rows []int64) ([]store.Incident, error)
	VisitIncidentFlows(ctx context.Context, inc *store.Incident, names *flow.Names, visit func(*flow.Batch) error) (missingSensors []string, err error)
	Changed() <-chan struct{}
	Triage(ctx context.Context, id string, step store.HistoryEntry) (*store.Incident, error)
	Suppress(context.Context, store.Suppression) (store.Suppression, error)
	CountSuppressible(ctx context.Context, conditions map[string][]string, replacedID int64) (int, error)
	Unsuppress(ctx context.Context, id int64) error
	SaveSignatureFile(context.Context, signature.File) error
	RemoveSignatureFile(ctx context.Context, kind finding.Kind, name string) error
	PreviewSignatureFile(context.Context, signature.File) (*matching.Preview, error)
	Rollback(ctx context.Context, version int64) error
	Retrain(context.Context) error
}

// Sensor is the status of one sensor.
type Sensor = console.Sensor

// Options holds the dependencies of a Server. Service and Token are required.
type Options struct {
	Service Service
	Token   string
	// Sensors returns the status of each sensor. It must be safe for concurrent use.
	Sensors func() []Sensor
	Version string
	// Label, if set, is displayed on every page to identify the deployment.
	Label string
	Log   *slog.Logger
	// Now defaults to [time.Now].
	Now func() time.Time
}

// Limits on the resources that a slow or idle client can hold.
const (
	readTimeout     = 30 * time.Second
	writeTimeout    = time.Minute
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
	maxHeaderBytes  = 64 << 10
)

// Server is an HTTP server on one listen address.
type Server struct {
	Options
	settings      Settings
	certificate   *certificateLoader // nil without TLS
	listener      net.Listener
	authenticator *auth.Authenticator
	now           func() time.Time
	// stopping is closed at shutdown to terminate the event streams.
	stopping  chan struct{}
	snapshots snapshotCache
}

// New binds the listen address, so that an address in use fails at startup. No requests are
// served until [Server.Run]. Call [Server.Close] if Run is never called.
func New(settings Settings, options Options) (_ *Server, err error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	if !settings.isLoopback() && len(options.Token) < minExposedTokenLength {
		return nil, fmt.Errorf("a non-loopback listen address requires a token of at least %d characters", minExposedTokenLength)
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	server := &Server{Options: options, settings: settings, now: time.Now, stopping: make(chan struct{})}
	if options.Now != nil {
		server.now = options.Now
	}
	if settings.TLSCert != "" {
		server.certificate, err = loadCertificate(settings.TLSCert, settings.TLSKey)
		if err != nil {
			return nil, err
		}
	}
	server.listener, err = net.Listen("tcp", settings.address())
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	server.authenticator = auth.New(auth.Options{
		Token: options.Token, CookieName: "flowsieve-" + server.port(), IsAllowedHost: server.isAllowedHost,
		Users: options.Service, OIDC: settings.OIDC, PublicURL: server.PublicURL(), Log: options.Log,
		SessionTTL: settings.SessionTTL, Now: server.now,
		WriteError: writeError, WriteSignInForm: server.writeSignInForm,
	})
	return server, nil
}

func (s *Server) writeSignInForm(w http.ResponseWriter, redirectPath, message string) {
	console.WriteSignInForm(w, redirectPath, s.authenticator.FormatOIDCStartURL(redirectPath), message)
}

func (s *Server) port() string { return strconv.Itoa(s.listener.Addr().(*net.TCPAddr).Port) }

// URL returns the base URL of the console, without a trailing slash.
func (s *Server) URL() string { return s.settings.formatListenURL(s.port()) }

// PublicURL is [Settings.ConsoleURL] with the port that the listener is bound to.
func (s *Server) PublicURL() string { return s.settings.formatConsoleURL(s.port()) }

// SignInURL returns a new single-use sign-in URL that expires within 15 minutes. It is a
// credential, so it must not be logged.
func (s *Server) SignInURL() string { return s.URL() + s.authenticator.NewSignInPath() }

// isAllowedHost reports whether host identifies this server. A non-loopback listener accepts any
// IP address, because NAT can change it and DNS rebinding requires a name.
func (s *Server) isAllowedHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil && (ip.IsLoopback() || !s.settings.isLoopback()) {
		return true
	}
	matchesHost := func(name string) bool { return name != "" && auth.NormalizeHost(name) == host }
	return matchesHost("localhost") || matchesHost(s.settings.host()) || matchesHost(s.settings.publicHost()) ||
		slices.ContainsFunc(s.settings.AllowedHosts, matchesHost) ||
		s.certificate != nil && s.certificate.isValidForHost(host)
}

func (s *Server) collectHealth() console.Health {
	var sensors []Sensor
	if s.Sensors != nil {
		sensors = s.Sensors()
	}
	return console.NewHealth(s.Service.Health(), sensors)
}

func (s *Server) newHandler() http.Handler {
	privateMux := http.NewServeMux()
	pages := console.Console{
		Service: s.Service, Health: s.collectHealth, HandleError: s.handleError, Now: s.now, Version: s.Version, Label: s.Label,
	}
	pages.RegisterRoutes(privateMux)
	for pattern, handler := range s.listAPIHandlers() {
		privateMux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handler(w, r); err != nil {
				s.handleError(w, r, err)
			}
		})
	}
	privateMux.Handle("GET /metrics", s.newMetricsHandler())

	publicMux := http.NewServeMux()
	publicMux.HandleFunc("GET /healthz", s.serveHealthz)
	s.authenticator.RegisterRoutes(publicMux)
	publicMux.Handle("/", s.authenticator.RequireAuth(enforceRoles(privateMux)))
	return s.authenticator.ValidateRequests(publicMux)
}

// Run serves requests until ctx is canceled, then waits up to shutdownTimeout for active
// requests.
func (s *Server) Run(ctx context.Context) error {
	server := &http.Server{
		Handler: s.newHandler(), MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		// These errors come only from port scanners and failed TLS handshakes.
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	serveErrors := make(chan error, 1)
	go func() {
		if s.certificate == nil {
			serveErrors <- server.Serve(s.listener)
			return
		}
		server.TLSConfig = &tls.Config{GetCertificate: s.certificate.getCertificate}
		serveErrors <- server.ServeTLS(s.listener, "", "")
	}()
	select {
	case err := <-serveErrors:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	close(s.stopping)
	shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if server.Shutdown(shutdownCtx) != nil {
		return server.Close()
	}
	return nil
}

// Close closes the listener. It is safe to call after Run.
func (s *Server) Close() error {
	if err := s.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}
