package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/flow"
	"github.com/flowsieve/flowsieve/internal/model/methods"
	"github.com/flowsieve/flowsieve/internal/service/live"
	"github.com/flowsieve/flowsieve/internal/service/notify"
	"github.com/flowsieve/flowsieve/internal/service/store"
	"github.com/flowsieve/flowsieve/internal/service/web/server"
)

// serveGCPercent is below the default because most of the heap has no pointers, and so is cheap to collect.
const serveGCPercent = 30

// defaultDataDir is the default state directory of serve and sensor.
const defaultDataDir = "flowsieve-data"

type serveFlags struct {
	streams     streamFlags
	notify      notifyFlags
	network     networkFlags
	signatures  signatureFlags
	training    modelFlags
	server      server.Settings
	coordinator coordinatorFlags

	dataDir, configPath, modelPath, suppressPath string
	baselines                                    []string
	retrain, closeAfter, retention, maxDisk      string
	historyRetention, sessionTimeout             string
	printConfig                                  bool
}

func newServeCommand(term *terminal) *cobra.Command {
	var flagValues serveFlags
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run continuously, with a web console, an API and notifications",
		Long: "Serve reads streaming inputs, stores incidents in --data, and serves a web console and an API.\n" +
			"Behaviour detectors run immediately. The baseline comes from --model or --baseline, or is learned\n" +
			"from six hours of traffic.\n\n" +
			"Sign in with the token in FLOWSIEVE_TOKEN, or in the file \"token\" in the data directory.\n" +
			"Any flag can also be set in the YAML file of --config.",
		Example: "  flowsieve serve --watch /var/log/zeek/\n" +
			"  flowsieve serve --watch s3://my-logs/AWSLogs/ --since 2d --webhook '${env:SLACK_URL}'\n" +
			"  flowsieve serve --netflow 10.0.0.5:2055 --data /var/lib/flowsieve",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			notifications, err := flagValues.loadNotifySettings(command.Flags())
			if err != nil {
				return err
			}
			options, err := flagValues.buildOptions(term, command.Flags())
			if err != nil {
				return err
			}
			if flagValues.printConfig {
				return printConfig(term.stdout, command.Flags(), notifications)
			}
			return flagValues.runService(command.Context(), term, options, notifications)
		},
	}
	flagValues.register(command.Flags())
	return command
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.dataDir, "data", defaultDataDir, "`directory` for the store and the token")
	flags.StringVar(&f.configPath, "config", "", "YAML `file` of settings; flags override it")
	flags.BoolVar(&f.printConfig, "print-config", false, "print the effective settings, with secrets redacted, and exit")
	registerListenFlag(flags, &f.server)
	flags.StringVar(&f.server.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&f.server.TLSKey, "tls-key", "", "PEM `file` of the certificate's private key")
	flags.BoolVar(&f.server.Insecure, "insecure", false,
		"allow plain HTTP on a non-loopback address, for a TLS-terminating proxy")
	flags.StringArrayVar(&f.server.AllowedHosts, "allow-host", nil,
		"additional host `name` that clients use for the server (repeatable)")
	flags.StringVar(&f.sessionTimeout, "session-timeout", "7d", "end a console session after this `duration`")
	flags.StringVar(&f.server.PublicURL, "public-url", "",
		"`URL` at which users reach the console, for links and OIDC (default: the listen address)")
	registerOIDCFlags(flags, &f.server.OIDC)
	flags.StringArrayVar(&f.baselines, "baseline", nil, "`path` of normal traffic to train on at the first start (repeatable)")
	flags.StringVar(&f.modelPath, "model", "", "model `file` written by train")
	flags.StringVar(&f.retrain, "retrain", "",
		"retrain after this `duration` of traffic, or never (default 24h, or never with --model)")
	flags.StringVar(&f.suppressPath, "suppress", "", "`file` of suppression rules, reloaded when it changes")
	flags.StringVar(&f.closeAfter, "close-after", "3h",
		"end an incident's activity after this `duration` without a flow; only a low-severity one also closes")
	flags.StringVar(&f.retention, "retention", "90d", "keep closed incidents and summaries for this `duration`")
	registerHistoryFlag(flags, &f.historyRetention)
	flags.StringVar(&f.maxDisk, "max-disk", "10GiB", "maximum `size` of stored records, summaries and flow history")
	f.signatures.register(flags)
	f.notify.register(flags)
	f.network.register(flags)
	f.training.register(flags)
	f.streams.register(flags)
	f.coordinator.register(flags)
}

func registerHistoryFlag(flags *pflag.FlagSet, retention *string) {
	flags.StringVar(retention, "history", "30d", "keep every flow searchable for this `duration`, within --max-disk")
}

func registerListenFlag(flags *pflag.FlagSet, settings *server.Settings) {
	flags.StringVar(&settings.ListenAddress, "listen", server.DefaultListenAddress, "listen `address` of the console and the API")
}

// parseSettings parses and validates the duration and size flags.
func (f *serveFlags) parseSettings() (settings live.Settings, err error) {
	if f.retrain == "" {
		f.retrain = "24h"
		if f.modelPath != "" {
			f.retrain = "never"
		}
	}
	settings.FixedModel = f.retrain == "never"
	settings.CloseAfter, err = parsePositiveDuration("--close-after", f.closeAfter)
	if err != nil {
		return settings, err
	}
	settings.Retention, err = parsePositiveDuration("--retention", f.retention)
	if err != nil {
		return settings, err
	}
	settings.HistoryRetention, err = parsePositiveDuration("--history", f.historyRetention)
	if err != nil {
		return settings, err
	}
	f.server.SessionTTL, err = parsePositiveDuration("--session-timeout", f.sessionTimeout)
	if err != nil {
		return settings, err
	}
	if !settings.FixedModel {
		settings.RetrainInterval, err = parsePositiveDuration("--retrain", f.retrain)
		if err != nil {
			return settings, err
		}
	}
	settings.MaxDiskBytes, err = parseSize("--max-disk", f.maxDisk)
	if err != nil {
		return settings, err
	}
	return settings, wrapUsageError(cmp.Or(settings.Validate(), f.server.Validate(),
		f.coordinator.validate(f.streams.streamSettings.Once)))
}

func parsePositiveDuration(flagName, text string) (time.Duration, error) {
	duration, err := configfile.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, usageErrorf("%s: %q is not a positive duration such as 6h or 30d", flagName, text)
	}
	return duration, nil
}

// buildOptions parses the flags and loads the files that they name. It opens no streaming input.
func (f *serveFlags) buildOptions(term *terminal, flags *pflag.FlagSet) (options live.Options, err error) {
	options.Settings, err = f.parseSettings()
	if err != nil {
		return options, err
	}
	modelOptions, method, err := f.training.buildOptions(term)
	switch {
	case err != nil:
		return options, err
	case f.modelPath != "" && len(f.baselines) > 0:
		return options, usageErrorf("--model and --baseline are mutually exclusive")
	case flags.Changed("method") && method.Name != methods.Default && (len(f.baselines) == 0 || !options.FixedModel):
		return options, usageErrorf("only method %s can train on live traffic: use %s with --baseline and --retrain never",
			methods.Default, method.Name)
	case slices.Contains(f.baselines, "-"):
		return options, usageErrorf("--baseline cannot be standard input, because serve reads it twice")
	}
	options.Training = modelOptions
	options.Once = f.streams.streamSettings.Once
	options.Baseline, err = f.streams.buildInput(term, f.baselines)
	if err != nil {
		return options, err
	}
	options.Baseline.Since = time.Time{}
	options.Baseline.Until = time.Time{}
	if err := f.loadWatchedFiles(term, &options); err != nil {
		return options, err
	}
	if f.modelPath != "" {
		options.Model, err = methods.Load(f.modelPath)
	}
	if err == nil && options.Model.UsesContext() && f.coordinator.Enabled() {
		return options, usageErrorf("--model: %s; train without --context-features", contextFeaturesConflict)
	}
	return options, err
}

// contextFeaturesConflict is the reason why a coordinator refuses a model with context features.
const contextFeaturesConflict = "a sensor sees only part of an hour, and cannot compute context features"

// runService opens all components, so that configuration errors are reported first, and then
// runs them.
func (f *serveFlags) runService(ctx context.Context, term *terminal, options live.Options, notifications notify.Settings) error {
	log := slog.New(slog.NewTextHandler(term.stderr, nil))
	options.Names = new(flow.Names)
	options.Log = log
	database, err := store.Open(ctx, f.dataDir)
	if err != nil {
		return err
	}
	defer database.Close()
	inputs := f.streams.streamSettings
	inputs.FingerprintDirectory = filepath.Join(f.dataDir, fingerprintDirectoryName)
	inputs.AcceptAnyTable = f.modelPath != ""
	if inputs.IsEmpty() && !f.coordinator.Enabled() {
		log.Warn("no input is configured: set --watch, --netflow or --interface")
	}
	options.Feeds, err = f.streams.openStreams(term, inputs, options.Names, log)
	if err != nil {
		return err
	}
	defer options.Feeds.Close()
	var service *live.Service
	var webServer *server.Server
	// Only the running service delivers events, so both variables are set by then.
	options.Notifier, err = notify.New(notifications, notify.Options{
		Version: getVersion(), Log: log,
		GetHome:       func() flow.HomeNetworks { return service.Home() },
		GetConsoleURL: func() string { return webServer.PublicURL() },
	})
	if err != nil {
		return err
	}
	token, err := server.LoadOrCreateToken(f.dataDir, os.Getenv)
	if err != nil {
		return err
	}
	service, err = live.New(ctx, database, options)
	term.endProgress()
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" && !options.Once {
		debug.SetGCPercent(serveGCPercent)
	}
	components := []func(context.Context) error{service.Run}
	serverOptions := server.Options{Service: service, Token: token, Version: getVersion(), Log: log}
	if f.coordinator.Enabled() {
		if service.UsesContextFeatures() {
			return usageErrorf("the active model in --data has context features: %s; replace it with --model", contextFeaturesConflict)
		}
		sensorCoordinator, err := f.openCoordinator(ctx, term, service, options)
		if err != nil {
			return err
		}
		defer sensorCoordinator.Close()
		service.SetSensors(sensorCoordinator)
		components = append(components, sensorCoordinator.Run)
		serverOptions.Sensors = newSensorLister(sensorCoordinator)
	}
	f.server.OIDC.ClientSecret = os.Getenv(oidcSecretEnvVar)
	webServer, err = server.New(f.server, serverOptions)
	if err != nil {
		return err
	}
	defer webServer.Close()
	log.Info("serving", "url", webServer.URL(), "data", f.dataDir)
	if getTerminalWidth(term.stderr) > 0 {
		term.printMessage("Sign in at %s", webServer.SignInURL())
	}
	return runComponents(ctx, append(components, webServer.Run)...)
}

// runComponents runs components concurrently until ctx is canceled or one of them returns. It
// returns the first error.
func runComponents(ctx context.Context, components ...func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var group errgroup.Group
	for _, run := range components {
		group.Go(func() error {
			defer stop()
			return run(ctx)
		})
	}
	return group.Wait()
}
