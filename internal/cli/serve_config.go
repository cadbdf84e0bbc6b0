package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/input/source"
	"github.com/flowsieve/flowsieve/internal/service/notify"
)

// configFile is the content of a --config file. Every key except notify is a flag name.
type configFile struct {
	Flags  map[string]yaml.Node `yaml:",inline"`
	Notify notify.Settings      `yaml:"notify,omitempty"`
}

// isSetting reports whether flag can be set in a config file.
func isSetting(flag *pflag.Flag) bool {
	return flag != nil && !slices.Contains([]string{"help", "config", "print-config"}, flag.Name)
}

func formatConfigKey(flag *pflag.Flag) string { return strings.ReplaceAll(flag.Name, "-", "_") }

// readConfig applies the config file at path, if any, to the flags that are not set on the
// command line. It returns the file's notification settings.
func readConfig(path string, flags *pflag.FlagSet) (notify.Settings, error) {
	const maxSize = 1 << 20
	var config configFile
	if path == "" {
		return config.Notify, nil
	}
	text, err := configfile.ReadFile(path, maxSize)
	if err != nil {
		return config.Notify, fmt.Errorf("--config: %w", err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err = decoder.Decode(&config)
	if errors.Is(err, io.EOF) {
		return config.Notify, nil
	}
	if err == nil && !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		err = errors.New("multiple YAML documents: remove the --- separator")
	}
	if err == nil {
		err = config.applyToFlags(flags)
	}
	if err != nil {
		return config.Notify, usageErrorf("--config %s: %w", path, err)
	}
	return config.Notify, nil
}

func (c *configFile) applyToFlags(flags *pflag.FlagSet) error {
	seenSet := make(map[*pflag.Flag]bool)
	for _, key := range slices.Sorted(maps.Keys(c.Flags)) {
		node := c.Flags[key]
		flag := flags.Lookup(strings.ReplaceAll(strings.ToLower(key), "_", "-"))
		switch {
		case !isSetting(flag):
			return fmt.Errorf("line %d: unknown setting %.60q; --print-config lists the valid settings", node.Line, key)
		case seenSet[flag]:
			return fmt.Errorf("line %d: %s is set twice", node.Line, formatConfigKey(flag))
		case !flag.Changed:
			if err := setFlag(flags, flag, &node); err != nil {
				return fmt.Errorf("line %d: %s: %w", node.Line, key, err)
			}
		}
		seenSet[flag] = true
	}
	return nil
}

func setFlag(flags *pflag.FlagSet, flag *pflag.Flag, node *yaml.Node) error {
	var values []string
	var pairs map[string]string
	_, isList := flag.Value.(pflag.SliceValue)
	var err error
	switch {
	case node.ShortTag() == "!!null":
	case node.ShortTag() == "!!seq" && isList:
		err = node.Decode(&values)
	case node.ShortTag() == "!!map" && flag.Value.Type() == "stringToString":
		err = node.Decode(&pairs)
		for name, value := range pairs {
			values = append(values, name+"="+value)
		}
	default:
		values = []string{""}
		if node.Decode(&values[0]) != nil {
			return errors.New("expected one value")
		}
	}
	for _, value := range values {
		if err == nil && (isList || value != flag.DefValue) {
			err = flags.Set(flag.Name, value)
		}
	}
	return err
}

// printConfig writes the effective settings to w in the --config format, with secrets redacted.
func printConfig(w io.Writer, flags *pflag.FlagSet, notifications notify.Settings) error {
	config := configFile{Flags: make(map[string]yaml.Node), Notify: notifications}
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		// Notification flags are already merged into notifications.
		if !isSetting(flag) || isNotifyFlag(flag) {
			return
		}
		node := yaml.Node{Kind: yaml.ScalarNode, Value: source.RedactURLs(flag.Value.String())}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values := list.GetSlice()
			for i := range values {
				values[i] = source.RedactURLs(values[i])
			}
			errs = append(errs, node.Encode(values))
		} else if pairs, err := flags.GetStringToString(flag.Name); err == nil {
			errs = append(errs, node.Encode(pairs))
		} else if flag.Value.Type() == "string" {
			node.SetString(node.Value)
		}
		config.Flags[formatConfigKey(flag)] = node
	})
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(append(errs, encoder.Encode(config), encoder.Close())...)
}
