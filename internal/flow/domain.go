package flow

import (
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/net/publicsuffix"
)

// DNSPort is the server port of DNS. Flows to it have no domain, because the queried name does
// not identify the resolver.
const DNSPort = 53

// Proxied is the trait of a flow to a proxy, whose Domain is that of the proxy's target.
const Proxied Traits = 1 << 31

// Domain is the name by which a client addressed a server.
type Domain struct {
	Name string
	// Registered is the suffix of Name that its owner registered.
	Registered string
}

// FindRegisteredDomain returns the public suffix of name plus one label, or name itself if it has
// no more labels. isPublic is false for a suffix that is not on the public suffix list, such as
// "internal".
func FindRegisteredDomain(name string) (registeredText string, isPublic bool) {
	suffix, isICANN := publicsuffix.PublicSuffix(name)
	isPublic = isICANN || strings.Contains(suffix, ".")
	if len(suffix) >= len(name) {
		return name, isPublic
	}
	labelStart := strings.LastIndexByte(name[:len(name)-len(suffix)-1], '.') + 1
	return name[labelStart:], isPublic
}

// MatchDomain reports whether name is domain or one of its subdomains. Both must be lower case.
func MatchDomain(domain, name string) bool {
	prefix, hasSuffix := strings.CutSuffix(name, domain)
	return hasSuffix && domain != "" && (prefix == "" || strings.HasSuffix(prefix, "."))
}

// DomainKey is a content hash of a [Domain], so it is equal across runs and machines. Its high 20
// bits hash the registered domain, and the other 28 the full name. Zero means no domain.
type DomainKey [3]uint16

const nameHashBits = 28

func newDomainKey(domain Domain) DomainKey {
	registeredHash := max(1, xxh3.HashString(domain.Registered)>>(16+nameHashBits))
	return DomainKeyFrom(registeredHash<<nameHashBits | xxh3.HashString(domain.Name)>>(64-nameHashBits))
}

// DomainKeyFrom is the inverse of [DomainKey.Uint64].
func DomainKeyFrom(value uint64) DomainKey {
	return DomainKey{uint16(value), uint16(value >> 16), uint16(value >> 32)}
}

// Uint64 returns the key as an integer.
func (k DomainKey) Uint64() uint64 { return uint64(k[0]) | uint64(k[1])<<16 | uint64(k[2])<<32 }

// RegisteredHash returns the hash of the registered domain, which is 0 only for the zero key.
func (k DomainKey) RegisteredHash() uint32 { return uint32(k.Uint64() >> nameHashBits) }

// MaxDomains bounds [Domains] at about 200 MB.
const MaxDomains = 1_000_000

// Domains holds the domains that flows refer to. The zero value is ready to use, and it is safe
// for concurrent use.
type Domains struct {
	mu sync.RWMutex
	// current holds the domains added since lastExpiry, and previous those of the period before.
	current, previous map[DomainKey]Domain
	keys              map[string]DomainKey // of current, by name
	lastExpiry        time.Time
}

// Add returns the key of name. It returns zero if name is new and [MaxDomains] is reached.
func (d *Domains) Add(name string) DomainKey {
	d.mu.RLock()
	key, isKnown := d.keys[name]
	d.mu.RUnlock()
	if isKnown || name == "" {
		return key
	}
	domain := Domain{Name: strings.Clone(name)} // name may be a substring of a large buffer
	domain.Registered, _ = FindRegisteredDomain(domain.Name)
	key = newDomainKey(domain)

	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.keys) >= MaxDomains {
		return DomainKey{}
	}
	if d.keys == nil {
		d.keys = make(map[string]DomainKey)
		d.current = make(map[DomainKey]Domain)
	}
	d.keys[domain.Name] = key
	// On a key collision the greater name wins, so the result is independent of order.
	if domain.Name > d.current[key].Name {
		d.current[key] = domain
	}
	return key
}

// IsFull reports whether [MaxDomains] is reached.
func (d *Domains) IsFull() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return len(d.keys) >= MaxDomains
}

// Get returns the domain with key, or the zero value.
func (d *Domains) Get(key DomainKey) Domain {
	if key == (DomainKey{}) {
		return Domain{}
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	domain, isFound := d.current[key]
	if !isFound {
		return d.previous[key]
	}
	return domain
}

// domainTTL far exceeds the time between reading a flow and storing it.
const domainTTL = 24 * time.Hour

// Expire bounds the table in a long-running process. Once per domainTTL, or when the table is full,
// it removes the domains that were not added again since the previous expiry.
func (d *Domains) Expire(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.Sub(d.lastExpiry) < domainTTL && len(d.keys) < MaxDomains {
		return
	}
	d.previous = d.current
	d.current = nil
	d.keys = nil
	d.lastExpiry = now
}
