package source

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/flowsieve/flowsieve/internal/flow"
)

// Options configures reading. Only Formats and Names are required.
type Options struct {
	// Formats are tried in order; registry.All returns the standard list.
	Formats []Format
	// Names interns the strings that flows reference.
	Names *flow.Names

	// FormatName overrides format detection for every file (--input).
	FormatName string
	// AWSFormat lists the fields of VPC flow logs without a header (--aws-format).
	AWSFormat string
	// Columns maps flow fields, such as "src", to column names (--columns).
	Columns map[string]string
	// LabelColumn is the name of the label column (--label).
	LabelColumn string
	// DateOrder disambiguates dates such as 01/02/2024 (--date-order).
	DateOrder DateOrder
	// TimeZone applies to times without a zone; nil means UTC (--time-zone).
	TimeZone *time.Location
	// SamplingRate overrides the rate reported by NetFlow and IPFIX exporters (--sampling).
	SamplingRate uint32
	// KeepCopies delivers the records that an earlier file also has, for files with distinct roles.
	KeepCopies bool
	// Since and Until select the records that overlap [Since, Until). A zero value is unbounded.
	Since, Until time.Time

	// Stdin is read for the path "-".
	Stdin io.Reader
	// ListBucket lists the objects under url in a stable order. It may omit objects entirely outside
	// Since and Until.
	ListBucket func(ctx context.Context, url string, options *Options) ([]Object, error)
	// OnProgress is called between batches with the number of stored bytes read. totalBytes is 0 if
	// unknown.
	OnProgress func(completedBytes, totalBytes int64)
}

// DateOrder specifies whether the day or the month comes first in a date.
type DateOrder string

// The date orders. With the zero value, the order is inferred from the format and the data.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// Validate returns an error for options that are invalid regardless of the input.
func (o *Options) Validate() error {
	switch {
	case o.FormatName != "" && o.findFormat(o.FormatName) == nil:
		return fmt.Errorf("unknown --input format %q; use one of %s", o.FormatName, strings.Join(o.FormatNames(), ", "))
	case o.DateOrder != "" && o.DateOrder != DayFirst && o.DateOrder != MonthFirst:
		return fmt.Errorf("invalid --date-order %q; expected %s or %s", o.DateOrder, DayFirst, MonthFirst)
	case !o.Since.IsZero() && !o.Until.IsZero() && !o.Since.Before(o.Until):
		return fmt.Errorf("--since %s is not before --until %s", o.Since.Format(time.RFC3339), o.Until.Format(time.RFC3339))
	}
	return nil
}

// FormatNames returns the valid values of FormatName, sorted.
func (o *Options) FormatNames() []string {
	names := make([]string, len(o.Formats))
	for i, format := range o.Formats {
		names[i] = format.Name()
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (o *Options) findFormat(name string) Format {
	for _, format := range o.Formats {
		if strings.EqualFold(format.Name(), name) {
			return format
		}
	}
	return nil
}
