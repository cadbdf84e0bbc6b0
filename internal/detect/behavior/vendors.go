package behavior

import "slices"

// vendorDomains are the registered domains from which operating systems, browsers and
// certificate authorities serve updates, time, revocation lists and connectivity checks.
// Hosting and CDN domains do not belong here, because anyone can rent a name in them.
var vendorDomains = []string{
	"microsoft.com", "windowsupdate.com", "windows.com", "msftconnecttest.com", "msftncsi.com",
	"apple.com", "gvt1.com", "gvt2.com", "gstatic.com", "mozilla.com", "mozilla.net", "mozilla.org", "firefox.com",
	"ubuntu.com", "canonical.com", "snapcraft.io", "debian.org", "redhat.com", "fedoraproject.org", "centos.org", "suse.com", "alpinelinux.org",
	"ntp.org", "nist.gov", "digicert.com", "lencr.org", "sectigo.com", "globalsign.com", "pki.goog", "amazontrust.com",
}

// IsVendorDomain reports whether a registered domain belongs to a vendor's update or time service.
func IsVendorDomain(domain string) bool {
	return domain != "" && slices.Contains(vendorDomains, domain)
}
