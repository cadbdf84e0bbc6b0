package cell

import (
	"bytes"
	"slices"
	"strings"
	"time"
)

// dateScanner scans the components of a date and time.
type dateScanner struct {
	text   []byte
	offset int
}

func (s *dateScanner) atEnd() bool { return s.offset == len(s.text) }

// peekByte returns the next byte without consuming it, or 0 at the end.
func (s *dateScanner) peekByte() byte {
	if s.atEnd() {
		return 0
	}
	return s.text[s.offset]
}

func (s *dateScanner) acceptByte(char byte) bool {
	if s.peekByte() != char {
		return false
	}
	s.offset++
	return true
}

func (s *dateScanner) skipAny(charset string) {
	for !s.atEnd() && strings.IndexByte(charset, s.text[s.offset]) >= 0 {
		s.offset++
	}
}

// scanNumber consumes up to limit digits.
func (s *dateScanner) scanNumber(limit int) (value, digits int) {
	for ; digits < limit && s.peekByte()-'0' <= 9; digits++ {
		value = value*10 + int(s.text[s.offset]-'0')
		s.offset++
	}
	return value, digits
}

// scanWord consumes a sequence of ASCII letters.
func (s *dateScanner) scanWord() string {
	start := s.offset
	for s.peekByte()|0x20-'a' < 26 {
		s.offset++
	}
	return UnsafeString(s.text[start:s.offset])
}

// isAbbreviation reports whether word is a prefix of name with at least three letters.
func isAbbreviation(word, name string) bool {
	return len(word) >= 3 && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
}

func (s *dateScanner) skipWeekday() {
	word := s.scanWord()
	for day := time.Sunday; day <= time.Saturday && word != ""; day++ {
		if isAbbreviation(word, day.String()) {
			s.skipAny(", ")
			return
		}
	}
	s.offset -= len(word)
}

// scanDatePart consumes a number or a month name. For a month name, digits is -1.
func (s *dateScanner) scanDatePart() (value, digits int) {
	value, digits = s.scanNumber(8)
	if digits > 0 {
		if suffix := s.scanWord(); suffix != "st" && suffix != "nd" && suffix != "rd" && suffix != "th" {
			s.offset -= len(suffix)
		}
		return value, digits
	}
	word := s.scanWord()
	for month := time.January; month <= time.December; month++ {
		if isAbbreviation(word, month.String()) {
			return int(month), -1
		}
	}
	return 0, 0
}

// scanDate consumes a date and returns it as days since the Unix epoch.
func (s *dateScanner) scanDate(order DateOrder) (int64, error) {
	const separators = "/-., "
	s.skipWeekday()
	first, firstDigits := s.scanDatePart()
	if firstDigits == 8 && (s.peekByte() == 'T' || s.peekByte() == ' ' || len(s.text) == 8 || isCompactTimestamp(s.text)) {
		return toUnixDays(first/10000, first/100%100, first%100)
	}
	separator := s.peekByte()
	s.skipAny(separators)
	second, secondDigits := s.scanDatePart()
	s.skipAny(separators)
	year, yearDigits := s.scanNumber(4)
	switch {
	case firstDigits == 0 || secondDigits == 0 || secondDigits > 2:
		return 0, ErrInvalidTime
	case firstDigits == 4 && (yearDigits == 1 || yearDigits == 2):
		return toUnixDays(first, second, year)
	case firstDigits > 2 || yearDigits != 2 && yearDigits != 4, yearDigits == 2 && s.peekByte() == ':': // syslog's "Jan 5 09:00" has no year
		return 0, ErrInvalidTime
	case yearDigits == 2:
		year = 1970 + (year+30)%100
	}
	switch {
	case firstDigits < 0:
		return toUnixDays(year, first, second)
	case secondDigits < 0:
		return toUnixDays(year, second, first)
	case order == MonthFirst, order == UnknownOrder && second > 12:
		return toUnixDays(year, first, second)
	case order == DayFirst, first > 12, first == second, separator == '.': // dot-separated dates are always day first
		return toUnixDays(year, second, first)
	}
	return 0, ErrDateOrder
}

// isCompactTimestamp reports whether text has the form YYYYMMDDhhmm or YYYYMMDDhhmmss. No
// current Unix time has that form.
func isCompactTimestamp(text []byte) bool {
	if len(text) != 12 && len(text) != 14 || text[0] != '2' || text[1] != '0' {
		return false
	}
	_, ok := ParseDigits(text)
	return ok
}

// moveYearBeforeTime reorders the asctime format, "Mon Jan 5 09:00:01 2026", so that the year
// precedes the time. Other text is returned unchanged.
func moveYearBeforeTime(text []byte) []byte {
	colonIndex := bytes.IndexByte(text, ':')
	year := len(text) - len(" 2026")
	if colonIndex < 0 || year < colonIndex || text[year] != ' ' || text[year+1]-'0' > 9 {
		return text
	}
	timeStart := max(0, bytes.LastIndexByte(text[:colonIndex], ' '))
	return slices.Concat(text[:timeStart], text[year:], text[timeStart:year])
}

func toUnixDays(year, month, day int) (int64, error) {
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if month < 1 || month > 12 || date.Day() != day || date.Unix() < 0 || date.Unix() >= maxUnixSeconds {
		return 0, ErrInvalidTime
	}
	return date.Unix() / 86400, nil
}

// isTimeOnly reports whether the text is a time of day without a date.
func (s *dateScanner) isTimeOnly() bool {
	if len(s.text) < 4 || s.text[1] != ':' && s.text[2] != ':' {
		return false
	}
	_, ok := s.scanTimeOfDay()
	return ok && s.atEnd()
}

// scanClockTime consumes hours, minutes and optional seconds, either colon-separated or as six
// digits.
func (s *dateScanner) scanClockTime() (time.Duration, bool) {
	hour, hourDigits := s.scanNumber(2)
	hasColons := s.acceptByte(':')
	minute, minuteDigits := s.scanNumber(2)
	second := 0
	secondDigits := 2
	if !hasColons && !s.atEnd() || s.acceptByte(':') {
		second, secondDigits = s.scanNumber(2)
	}
	duration := time.Duration((hour*60+minute)*60+second) * time.Second
	if s.acceptByte('.') || s.acceptByte(',') {
		fraction, digits := s.scanNumber(9)
		duration += time.Duration(uint64(fraction) * fractionScales[digits])
		s.skipAny("0123456789")
	}
	return duration, hourDigits > 0 && minuteDigits == 2 && secondDigits == 2 && minute < 60 && second <= 60
}

// scanTimeOfDay consumes the time after a date, excluding the time zone.
func (s *dateScanner) scanTimeOfDay() (time.Duration, bool) {
	const noon = 12 * time.Hour
	if !s.acceptByte(' ') || s.peekByte()-'0' > 9 {
		s.skipAny("Tt ,_-:@")
	}
	sinceMidnight, ok := s.scanClockTime()
	if s.atEnd() {
		return sinceMidnight, ok && sinceMidnight <= 2*noon
	}
	s.skipAny(" \u00a0\u202f")
	switch word := s.scanWord(); {
	case strings.EqualFold(word, "am") && sinceMidnight < noon+time.Hour:
		sinceMidnight %= noon
	case strings.EqualFold(word, "pm"):
		sinceMidnight = sinceMidnight%noon + noon
	default:
		s.offset -= len(word)
	}
	s.skipAny(" ")
	return sinceMidnight, ok && sinceMidnight <= 2*noon
}

// scanZone consumes Z, UTC, GMT or a numeric offset. Other abbreviations are ambiguous, so ok is
// false for them.
func (s *dateScanner) scanZone() (offset time.Duration, ok bool) {
	word := s.scanWord()
	isUTC := strings.EqualFold(word, "z") || strings.EqualFold(word, "utc") || strings.EqualFold(word, "gmt")
	sign := time.Minute
	if s.acceptByte('-') {
		sign = -sign
	} else if !s.acceptByte('+') {
		return 0, isUTC
	}
	hours, digits := s.scanNumber(2)
	s.acceptByte(':')
	minutes, _ := s.scanNumber(2)
	if s.acceptByte(' ') { // for example "+0100 CET"
		s.scanWord()
	}
	return time.Duration(hours*60+minutes) * sign, (isUTC || word == "") && digits > 0 && hours <= 14 && minutes < 60
}
