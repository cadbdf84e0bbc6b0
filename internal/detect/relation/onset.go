package relation

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

// Onset is what was known when a relationship began. A client or a server
// stands for its workload, if that is known.
type Onset struct {
	// Known is set if the client had the relationship before, and Approved if it is in the supplied baseline.
	Known    bool
	Approved bool
	// IsUncertain is set if sampling may have dropped earlier flows of the relationship.
	IsUncertain bool
	// The hours for which the network, the client and the server had been observed.
	NetworkHours float64
	ClientHours  float64
	ServerHours  float64
	// AtStartup is set if the client had just appeared, or returned after hours of silence.
	AtStartup bool
	// NoveltyRate estimates the fraction of hours in which the client has a new destination in this scope.
	NoveltyRate float64

	// NewSiteCount counts the web servers of new providers that the client used in the same window.
	NewSiteCount float32
	// NewScope is set if the client had opened no connection in this scope (internal
	// or external), and NewService if none to this port in this scope.
	NewScope   bool
	NewService bool
	// NewPool is set if the client had used no address near the external server.
	NewPool bool
	// NewDestination is set if no host had used this service of the server, and NewListener
	// if the internal server had not offered it in this scope.
	NewDestination bool
	NewListener    bool
	// Reversed is set if the two hosts had only connected in the opposite direction.
	Reversed bool
}

// Novelty returns the confidence, from 0 to 1, that a relationship with
// continuous traffic did not exist before it was first observed.
func (o *Onset) Novelty() float64 {
	const minHours, fullHours = 0.5, 12
	// A program connects to its dependencies when it starts.
	const startupFactor = 0.3
	// The history of other hosts says less than the client's own.
	const networkFactor = 0.7
	if o.Known || o.IsUncertain {
		return 0
	}
	novelty := behavior.LogRamp(o.ClientHours, minHours, fullHours)
	if o.NewDestination {
		novelty = max(novelty, networkFactor*behavior.LogRamp(o.NetworkHours, minHours, fullHours))
	}
	if o.AtStartup {
		novelty *= startupFactor
	}
	return novelty
}

// Stability returns 1 for a client that rarely has a new destination, and 0 for one that does in most hours.
// A desktop is idle in most hours, so it also returns 0 while the client is browsing.
func (o *Onset) Stability() float64 {
	const volatileRate, stableRate = 0.5, 0.08
	// An infection contacts a few sites, and a few pages load content from dozens.
	const browsingSiteCount, fewSiteCount = 20, 5
	return behavior.LogRamp(o.NoveltyRate, volatileRate, stableRate) * behavior.LogRamp(float64(o.NewSiteCount), browsingSiteCount, fewSiteCount)
}

// DailyCoverage returns the confidence, from 0 to 1, that a daily job would have run within hours.
func DailyCoverage(hours float64) float64 {
	const minHours = 22
	return behavior.Ramp(hours, minHours, behavior.DayHours)
}
