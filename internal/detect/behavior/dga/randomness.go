package dga

import "strings"

// commonSuccessors lists, for each letter, the letters that often follow it in English words. These
// are about a third of all pairs.
var commonSuccessors = [26]string{
	"bcdgiklmnprstuvy", "aeiloruy", "aehiklortu", "aeiorsu", "acdefglmnprstvwx", "aefiloru", "aehiloru", "aeiotu",
	"acdefglmnoprstv", "ou", "eis", "adeilostuy", "abeimopu", "acdegikostuy", "cdfglmnoprstuvw", "aehiloprsu",
	"u", "acdeikmnorstuy", "acehiopstu", "aehiorstuy", "bcdeglmnprst", "aeio", "aehio", "pt", "eos", "aeo",
}

// looksRandom reports whether fewer than half of the adjacent characters in the first label of
// domain are common pairs. Short labels are often abbreviations, and punycode always looks random.
func looksRandom(domain string) bool {
	const minLabelLength = 6
	label, _, _ := strings.Cut(domain, ".")
	if len(label) < minLabelLength || strings.HasPrefix(label, "xn--") {
		return false
	}
	commonCount := 0
	for i := range len(label) - 1 {
		first, second := label[i], label[i+1]
		isLetter := 'a' <= first && first <= 'z'
		if first == '-' || second == '-' || isLetter && strings.IndexByte(commonSuccessors[first-'a'], second) >= 0 {
			commonCount++
		}
	}
	return 2*commonCount < len(label)-1
}
