package cell

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"
)

// Errors returned by [TimeParser.ParseTime].
var (
	ErrInvalidTime = errors.New("invalid time")
	ErrNoDate      = errors.New("a time of day without a date")
	ErrDateOrder   = errors.New("a date with an ambiguous day and month order")
	ErrZoneName    = errors.New("a time with an ambiguous zone abbreviation")
)

// DateOrder specifies the order of day and month in a date such as 01/02/2024.
type DateOrder uint8

// The date orders. With UnknownOrder, an ambiguous date yields [ErrDateOrder].
const (
	UnknownOrder DateOrder = iota
	DayFirst
	MonthFirst
)

// maxUnixSeconds is the year 2200, which leaves room to add any duration in Unix nanoseconds.
const maxUnixSeconds = 7258118400

// TimeParser parses timestamps. The zero value is usable. It caches the last date, so it is not
// safe for concurrent use.
type TimeParser struct {
	// TimeZone applies to times without a zone; nil means UTC.
	TimeZone *time.Location
	Order    DateOrder
	Notation Notation
	// SerialDates interprets numbers as spreadsheet serial dates (days since 1899) instead of Unix
	// times.
	SerialDates bool

	lastDate [10]byte
	lastDay  int64
}

// ParseTime returns Unix nanoseconds for a Unix time in seconds or a finer unit, or for a date
// and time in a common format.
func (p *TimeParser) ParseTime(text []byte) (int64, error) {
	text = Trim(text)
	if len(text) >= 10 && text[0]-'1' < 4 && !p.SerialDates {
		if nanos, ok := parseTenDigitTime(text); ok {
			return nanos, nil
		}
	}
	nanos, err := p.parseDateTime(text)
	if err != ErrInvalidTime { //nolint:errorlint // never wrapped
		return nanos, err
	}
	return p.parseNumericTime(text)
}

// parseTenDigitTime parses ten digits as seconds and any remaining digits as the fraction, with
// or without a decimal point. This covers every unit in this century, including values whose
// trailing zeros were dropped.
func parseTenDigitTime(text []byte) (int64, bool) {
	seconds, ok := parseLongDigits(text[:10])
	rest := text[10:]
	if len(rest) == 0 || !ok {
		return int64(seconds) * 1e9, ok
	}
	if rest[0] == '.' {
		rest = rest[1:]
	} else if len(rest) > 9 || isCompactTimestamp(text) {
		return 0, false
	}
	fraction, ok := parseFraction(rest)
	return int64(seconds*1e9 + fraction), ok
}

func (p *TimeParser) parseNumericTime(text []byte) (int64, error) {
	if integer, fraction, ok := parseFixedPoint(text, p.Notation.DecimalMark()); ok && integer < maxUnixSeconds && !p.SerialDates {
		return int64(integer*1e9 + fraction), nil
	}
	value, ok := p.Notation.ParseNumber(text)
	if p.SerialDates {
		const unixEpochSerial = 25569
		value = math.Round((value-unixEpochSerial)*86400e3) / 1e3
	}
	for range 3 {
		if value >= maxUnixSeconds {
			value /= 1e3
		}
	}
	if !ok || !(value >= 0 && value < maxUnixSeconds) {
		return 0, ErrInvalidTime
	}
	nanos := int64(math.Round(value*1e6)) * 1e3
	if p.SerialDates {
		nanos = p.convertFromLocal(nanos)
	}
	return nanos, nil
}

func (p *TimeParser) parseDateTime(text []byte) (int64, error) {
	if len(text) > 0 && text[0] > '9' {
		text = moveYearBeforeTime(text)
	}
	scanner := dateScanner{text: text}
	day := p.lastDay
	if len(text) > 10 && day != 0 && [10]byte(text) == p.lastDate && text[10]-'0' > 9 {
		scanner.offset = 10
	} else {
		var err error
		day, err = scanner.scanDate(p.Order)
		if err != nil {
			scanner.offset = 0
			if scanner.isTimeOnly() {
				err = ErrNoDate
			}
			return 0, err
		}
		if scanner.offset == 10 {
			p.lastDate = [10]byte(text)
			p.lastDay = day
		}
	}
	nanos := day * int64(24*time.Hour)
	if scanner.atEnd() {
		return p.convertFromLocal(nanos), nil
	}
	sinceMidnight, ok := scanner.scanTimeOfDay()
	nanos += int64(sinceMidnight)
	if ok && scanner.atEnd() {
		return p.convertFromLocal(nanos), nil
	}
	name := UnsafeString(text[scanner.offset:])
	switch offset, hasZone := scanner.scanZone(); {
	case !ok || !scanner.atEnd():
		return 0, ErrInvalidTime
	case hasZone:
		return nanos - int64(offset), nil
	}
	return p.convertFromNamedZone(nanos, name)
}

// convertFromNamedZone converts a local time with a zone abbreviation such as CEST, provided
// that TimeZone uses that abbreviation at that time.
func (p *TimeParser) convertFromNamedZone(nanos int64, name string) (int64, error) {
	if len(name) < 3 || len(name) > 5 || strings.ContainsFunc(name, func(char rune) bool { return char < 'A' || char > 'Z' }) {
		return 0, ErrInvalidTime
	}
	for _, shift := range [...]time.Duration{0, -time.Hour, time.Hour} { // one hour repeats when daylight saving time ends
		if zoneName, offset := time.Unix(0, p.convertFromLocal(nanos)).Add(shift).In(cmp.Or(p.TimeZone, time.UTC)).Zone(); zoneName == name {
			return nanos - int64(offset)*int64(time.Second), nil
		}
	}
	return 0, ErrZoneName
}

// convertFromLocal converts a wall-clock time in TimeZone, encoded as if it were UTC, to Unix
// nanoseconds.
func (p *TimeParser) convertFromLocal(nanos int64) int64 {
	if p.TimeZone == nil || p.TimeZone == time.UTC {
		return nanos
	}
	wallTime := time.Unix(0, nanos).UTC()
	return time.Date(wallTime.Year(), wallTime.Month(), wallTime.Day(),
		wallTime.Hour(), wallTime.Minute(), wallTime.Second(), wallTime.Nanosecond(), p.TimeZone).UnixNano()
}

// DetectDateOrder returns the only order in which text is a valid date, or UnknownOrder.
func DetectDateOrder(text []byte) DateOrder {
	isValidIn := func(order DateOrder) bool {
		scanner := dateScanner{text: Trim(text)}
		_, err := scanner.scanDate(order)
		return err == nil
	}
	switch dayFirstOK, monthFirstOK := isValidIn(DayFirst), isValidIn(MonthFirst); {
	case dayFirstOK && !monthFirstOK:
		return DayFirst
	case monthFirstOK && !dayFirstOK:
		return MonthFirst
	}
	return UnknownOrder
}

// IsDate reports whether text is a date, with or without a time.
func IsDate(text []byte) bool {
	_, err := new(TimeParser).parseDateTime(Trim(text))
	return !errors.Is(err, ErrInvalidTime)
}
