package channel

import "github.com/flowsieve/flowsieve/internal/detect/behavior"

const (
	httpsPort = 443
	// A host that browses uses this many web servers, and a server has fewer dependencies.
	minBrowserServers, typicalBrowserServers = 30, 150
	// A browser gives several pages a day the chance to start polling.
	openPageDiscount = 2
)

// webUsage describes the external web servers of one client.
type webUsage struct {
	serverCount float64
	// namedRatio is the fraction of the servers, other than the channel's, that have a name.
	namedRatio float64
}

func (s *Scorer) measureWebUsage(client *behavior.Endpoint) webUsage {
	if cachedUsage, isCached := s.webUsages[client.ID]; isCached {
		return cachedUsage
	}
	var namedMean behavior.Mean
	for _, r := range s.ListByClient(client) {
		if !r.Server.Internal && r.Established && behavior.HasRole(r.Service, behavior.Web) {
			namedMean.Add(behavior.Indicator(r.Domain != ""))
		}
	}
	s.webUsages[client.ID] = webUsage{namedMean.Count, namedMean.Sum / max(2, namedMean.Count-1)}
	return s.webUsages[client.ID]
}

// addBrowsing subtracts the evidence that an open page polls, which only a name could rule out. A page
// is opened at some time, so a new channel is expected there, and one that predates the input is not.
func (s *Scorer) addBrowsing(c *Channel) {
	if c.Domain != "" || c.Server.Internal || c.Service.Port != httpsPort {
		return
	}
	points := openPageDiscount * c.Novelty
	for _, contribution := range c.Score {
		if contribution.Signal == newSignal || contribution.Signal == hiddenJitterSignal {
			points += contribution.Points
		}
	}
	web := s.measureWebUsage(&c.Client)
	browsing := behavior.LogRamp(web.serverCount, minBrowserServers, typicalBrowserServers) * behavior.Ramp(web.namedRatio, 0.4, 0)
	c.Score.Add("may be a page that the client opened", -points*browsing*(1-c.Failure))
}
