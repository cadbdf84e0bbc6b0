package table

import (
	"slices"
	"strings"
	"unicode"
)

// kddFamilies groups NSL-KDD's attack labels as in Tavallaee et al. (2009).
var kddFamilies = []struct{ name, members string }{
	{"DoS", "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm"},
	{"Probe", "ipsweep mscan nmap portsweep saint satan"},
	{"R2L", "ftpwrite guesspasswd imap multihop named phf sendmail snmpgetattack snmpguess spy " +
		"warezclient warezmaster worm xlock xsnoop"},
	{"U2R", "bufferoverflow httptunnel loadmodule perl ps rootkit sqlattack xterm"},
}

// prefixFamilies groups the labels of CIC-IDS2017, CSE-CIC-IDS2018 and Bot-IoT by prefix. The
// first match applies.
var prefixFamilies = []struct{ name, prefixes string }{
	{"Web attack", "webattack bruteforceweb bruteforcexss sqlinjection"},
	{"Brute force", "ftppatator sshpatator ftpbruteforce sshbruteforce"},
	{"DDoS", "ddos drdos"},
	{"DoS", "dos"},
	{"Bot", "bot"},
	{"Infiltration", "infiltration infilteration"},
	{"Reconnaissance", "reconnaissance portscan servicescan osfingerprint"},
	{"Theft", "theft keylogging dataexfiltration"},
}

// AttackFamily returns the standard family of an attack label from NSL-KDD, CIC-IDS2017,
// CSE-CIC-IDS2018 or Bot-IoT, ignoring case and punctuation. It returns any other label,
// including benign ones, unchanged.
func AttackFamily(label string) string {
	key := strings.Map(func(char rune) rune {
		if char > unicode.MaxASCII || !unicode.IsLetter(char) && !unicode.IsDigit(char) {
			return -1
		}
		return unicode.ToLower(char)
	}, label)
	for _, family := range kddFamilies {
		if slices.Contains(strings.Fields(family.members), key) {
			return family.name
		}
	}
	for _, family := range prefixFamilies {
		for prefix := range strings.FieldsSeq(family.prefixes) {
			if strings.HasPrefix(key, prefix) {
				return family.name
			}
		}
	}
	return label
}
