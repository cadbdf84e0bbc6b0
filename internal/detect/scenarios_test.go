package detect_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/flowsieve/flowsieve/internal/detect"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/flow"
)

const (
	hour   = time.Hour
	minute = time.Minute
)

// attackScenarios each produce one finding when added to the given duration of background traffic.
var attackScenarios = []struct {
	name         string
	kind         finding.Kind
	severity     finding.Severity
	background   time.Duration
	expectedText string
	add          func(t *trafficBuilder)
}{
	{"isolated port scan", finding.PortScan, finding.Medium, 0, "1,000 ports on 10.0.1.20 in 59 s; the firewall rejected all attempts", func(t *trafficBuilder) {
		repeatEvenly(1000, 0, minute, func(offset time.Duration, i int) {
			t.addProbe(offset, externalHost, server, uint16(1+i), flow.Rejected)
		})
	}},
	{"slow internal port scan", finding.PortScan, finding.Medium, day, "120 ports", func(t *trafficBuilder) {
		repeatEvenly(120, hour, 20*hour, func(offset time.Duration, i int) {
			t.addProbe(offset, internalClient, server, uint16(1+i), flow.Refused)
		})
	}},
	{"block scan", finding.PortScan, finding.Medium, 4 * hour, "and 29 other hosts", func(t *trafficBuilder) {
		repeatEvenly(3000, hour, 5*minute, func(offset time.Duration, i int) {
			t.addProbe(offset, internalClient, offsetAddress("10.0.5.1", i%30), uint16(1+i/30), flow.Unanswered)
		})
	}},
	{"sweep", finding.Sweep, finding.Medium, 0, "254 internal addresses for SMB", func(t *trafficBuilder) {
		repeatEvenly(254, 59*minute, 2*minute, func(offset time.Duration, i int) {
			t.addProbe(offset, internalClient, offsetAddress("10.0.5.1", i), 445, flow.Unanswered)
		})
	}},
	{"external sweep", finding.Sweep, finding.Medium, 4 * hour, "200 internal addresses", func(t *trafficBuilder) {
		repeatEvenly(200, hour, minute, func(offset time.Duration, i int) {
			t.addProbe(offset, externalHost, offsetAddress("10.0.5.1", i), 22, flow.Rejected)
		})
	}},
	{"isolated SSH brute force", finding.BruteForce, finding.Medium, 0, "200 attempts", func(t *trafficBuilder) {
		repeatEvenly(200, 0, 10*minute, func(offset time.Duration, _ int) {
			t.addSession(offset, externalHost, server, 22, 1500+t.Uint64N(60), 2400)
		})
	}},
	{"successful brute force", finding.BruteForce, finding.High, 4 * hour, "may have succeeded", func(t *trafficBuilder) {
		repeatEvenly(200, hour, 10*minute, func(offset time.Duration, _ int) { t.addSession(offset, internalClient, server, 22, 1500, 2400) })
		t.addSession(hour+11*minute, internalClient, server, 22, 90_000, 400_000)
	}},
	{"blocked brute force", finding.BruteForce, finding.Low, 0, "rejected all attempts", func(t *trafficBuilder) {
		repeatEvenly(200, 0, 10*minute, func(offset time.Duration, _ int) { t.addProbe(offset, externalHost, server, 22, flow.Rejected) })
	}},
	{"distributed brute force", finding.BruteForce, finding.Medium, 4 * hour, "and 99 other hosts", func(t *trafficBuilder) {
		repeatEvenly(200, hour, 30*minute, func(offset time.Duration, i int) {
			t.addSession(offset, offsetAddress("45.0.0.1", i%100*999), server, 22, 1500, 2400)
		})
	}},
	{"password spraying", finding.BruteForce, finding.Medium, 4 * hour, "and 29 other hosts", func(t *trafficBuilder) {
		repeatEvenly(120, hour, 30*minute, func(offset time.Duration, i int) {
			t.addSession(offset, externalHost, offsetAddress("10.0.5.1", i%30), 3389, 1500, 2400)
		})
	}},
	{"isolated SYN flood", finding.Flood, finding.Medium, 0, "5,000 sources", func(t *trafficBuilder) {
		repeatEvenly(5000, 0, minute, func(offset time.Duration, i int) {
			t.addProbe(offset, offsetAddress("45.0.0.1", i*999), server, 80, flow.Unanswered)
		})
	}},
	{"isolated request flood", finding.Flood, finding.Medium, 0, "5,000 requests", func(t *trafficBuilder) {
		repeatEvenly(5000, 0, 2*minute, func(offset time.Duration, _ int) { t.addSession(offset, externalHost, server, 80, 300, 9000) })
	}},
	{"request flood in the first window", finding.Flood, finding.Medium, 6 * hour, "50 sources", func(t *trafficBuilder) {
		repeatEvenly(4000, 0, 10*minute, func(offset time.Duration, i int) {
			t.addSession(offset, offsetAddress("45.0.0.1", i%50), server, 443, 300, 9000)
		})
	}},
	{"reflection flood", finding.Flood, finding.Medium, 4 * hour, "replies from port 123/udp", func(t *trafficBuilder) {
		repeatEvenly(3000, hour, 2*minute, func(offset time.Duration, i int) {
			f := t.addProbe(offset, offsetAddress("45.0.0.1", i%500), server, uint16(40000+i), flow.Rejected)
			f.Proto, f.SrcPort, f.SrcPackets, f.SrcBytes = flow.UDP, 123, 100, 48_000
		})
	}},
	{"UDP flood of single packets", finding.Flood, finding.Medium, 4 * hour, "short flows on udp to many ports", func(t *trafficBuilder) {
		repeatEvenly(5000, hour, minute, func(offset time.Duration, i int) {
			f := t.addProbe(offset, internalClient, externalHost, uint16(1+13*i), flow.Unanswered)
			f.Proto, f.SrcBytes = flow.UDP, 1428
		})
	}},
	{"slow flood", finding.Flood, finding.Medium, 0, "400 slow connections", func(t *trafficBuilder) {
		repeatEvenly(400, 0, minute, func(offset time.Duration, _ int) {
			t.addSession(offset, externalHost, server, 80, 500, 0).End += int64(10 * minute)
		})
	}},
	{"isolated HTTPS beacon", finding.Beacon, finding.Medium, 0, "about every 60 s", func(t *trafficBuilder) {
		t.repeatPeriodically(minute, 0.2, 0, 3*hour, func(offset time.Duration) {
			t.addSession(offset, internalClient, externalHost, 443, 700+t.Uint64N(50), 3000)
		})
	}},
	{"slow HTTPS beacon", finding.Beacon, finding.Medium, day, "connected to 203.0.113.9", func(t *trafficBuilder) {
		t.repeatPeriodically(15*minute, 0.3, 9*hour, 8*hour, func(offset time.Duration) { t.addSession(offset, internalClient, externalHost, 443, 700, 3000) })
	}},
	{"failing beacon", finding.Beacon, finding.Medium, 6 * hour, "attempts failed", func(t *trafficBuilder) {
		t.repeatPeriodically(5*minute, 1, 0, 6*hour, func(offset time.Duration) { t.addProbe(offset, internalClient, externalHost, 6667, flow.Unanswered) })
	}},
	{"reverse shell", finding.Beacon, finding.Medium, 12 * hour, "communicated with", func(t *trafficBuilder) {
		t.addSession(2*hour, internalClient, externalHost, 4444, 200_000, 30_000).End += int64(7 * hour)
	}},
	{"peer-to-peer bot", finding.Beacon, finding.Medium, 0, "and 7 other rare hosts", func(t *trafficBuilder) {
		for peer := range 8 {
			t.repeatPeriodically(5*minute, 0.1, 0, 5*hour, func(offset time.Duration) {
				t.addSession(offset, internalClient, offsetAddress("45.0.0.1", peer<<18), 6881, 300, 300).Proto = flow.UDP
			})
		}
	}},
	{"short-lived failing beacon", finding.Beacon, finding.Medium, 0, "attempts failed", func(t *trafficBuilder) {
		for range 100 {
			t.addProbe(time.Duration(t.Int64N(int64(90*minute))), internalClient, externalHost, 6667, flow.Unanswered)
		}
	}},
	{"outbound password spraying", finding.BruteForce, finding.Medium, 0, "and 29 other hosts", func(t *trafficBuilder) {
		repeatEvenly(120, 0, 30*minute, func(offset time.Duration, i int) {
			t.addSession(offset, internalClient, offsetAddress("45.0.0.1", i%30<<16), 22, 1500, 2400)
		})
	}},
	{"isolated upload", finding.Exfiltration, finding.Medium, 0, "uploaded 4 GB", func(t *trafficBuilder) {
		t.addSession(0, internalClient, externalHost, 443, 4e9, 5000).End += int64(20 * minute)
	}},
	{"upload on the third day", finding.Exfiltration, finding.High, 3 * day, "uploaded 2 GB", func(t *trafficBuilder) {
		repeatEvenly(20, 2*day, 3*hour, func(offset time.Duration, _ int) { t.addSession(offset, internalClient, externalHost, 22, 1e8, 5000) })
	}},
	{"database download by an external client", finding.Exfiltration, finding.Medium, 6 * hour, "served 2 GB", func(t *trafficBuilder) {
		t.addSession(3*hour, externalHost, server, 5432, 9000, 2e9)
	}},
	{"isolated lateral movement", finding.LateralMovement, finding.Medium, 0, "12 internal hosts", newLateralMovement(0)},
	{"lateral movement in the first window", finding.LateralMovement, finding.High, 6 * hour, "12 internal hosts", newLateralMovement(0)},
	{"lateral movement on the second day", finding.LateralMovement, finding.High, 2 * day, "12 internal hosts", newLateralMovement(30 * hour)},
	{"lateral movement beyond the contact limit", finding.LateralMovement, finding.Medium, day, "300 internal hosts", func(t *trafficBuilder) {
		repeatEvenly(300, 9*hour, 30*minute, func(offset time.Duration, i int) {
			t.addSession(offset, internalClient, offsetAddress("10.0.5.1", i), 22, 40_000, 9000)
		})
	}},
	{"background", finding.Probing, finding.Low, 6 * hour, "1,500 external addresses", func(t *trafficBuilder) {
		repeatEvenly(1500, 0, 6*hour, func(offset time.Duration, i int) {
			t.addProbe(offset, offsetAddress("45.0.0.1", i*999), server, uint16(1+t.IntN(9000)), flow.Rejected)
		})
	}},
	{"background with logins", finding.Probing, finding.Low, 6 * hour, "100 were answered", func(t *trafficBuilder) {
		repeatEvenly(500, 0, 6*hour, func(offset time.Duration, i int) {
			if i%5 == 0 {
				t.addSession(offset, offsetAddress("45.0.0.1", i*999), server, 22, 1500, 2400)
			} else {
				t.addProbe(offset, offsetAddress("45.0.0.1", i*999), server, 23, flow.Rejected)
			}
		})
	}},
	{"probe followed by use", finding.Probing, finding.Medium, 6 * hour, "then used Redis", func(t *trafficBuilder) {
		repeatEvenly(6, hour, minute, func(offset time.Duration, i int) {
			t.addProbe(offset, externalHost, server, uint16(20+i), flow.Refused)
		})
		t.addSession(2*hour, externalHost, server, 6379, 300_000, 20_000)
	}},
}

func newLateralMovement(start time.Duration) func(*trafficBuilder) {
	return func(t *trafficBuilder) {
		repeatEvenly(12, start, 20*minute, func(offset time.Duration, i int) {
			t.addSession(offset, internalClient, offsetAddress("10.0.5.1", i), []uint16{22, 445, 3389}[i%3], 40_000, 9000)
		})
	}
}

func TestEachAttackProducesOneFinding(t *testing.T) {
	for _, attack := range attackScenarios {
		t.Run(attack.name, func(t *testing.T) {
			traffic := newTrafficBuilder()
			traffic.addBackground(25, attack.background)
			traffic.markAttack(func() { attack.add(traffic) })
			result := runDetectors(t, newSpool(t, traffic.flows), detect.Options{})
			if len(result.Findings) != 1 {
				t.Fatalf("findings: %+v", result.Findings)
			}
			foundFinding := result.Findings[0]
			if foundFinding.Kind != attack.kind || foundFinding.Severity != attack.severity || !strings.Contains(foundFinding.Summary, attack.expectedText) {
				t.Errorf("%s %s: %s", foundFinding.Severity, foundFinding.Kind, foundFinding.Summary)
			}
			if len(foundFinding.Evidence) == 0 || foundFinding.Score.Severity() != foundFinding.Severity || !strings.HasPrefix(foundFinding.Technique, "T1") {
				t.Errorf("missing evidence or technique: %+v", foundFinding)
			}
			for _, e := range foundFinding.Evidence {
				if sum := e.Observed + e.Baseline; math.IsNaN(sum) || math.IsInf(sum, 0) {
					t.Errorf("evidence %+v", e)
				}
			}
			var attackCount, missedCount, falseCount int
			for i := range traffic.flows {
				_, isMatched := result.MatchFlow(&traffic.flows[i])
				if traffic.flows[i].Line == 1 {
					attackCount++
				}
				if traffic.flows[i].Line == 1 && !isMatched {
					missedCount++
				} else if traffic.flows[i].Line == 0 && isMatched {
					falseCount++
				}
			}
			if 50*(missedCount+falseCount) > attackCount {
				t.Errorf("%d attack flows: %d not matched, and %d benign flows matched", attackCount, missedCount, falseCount)
			}
		})
	}
}

func TestBruteForceByRegularDatabaseClient(t *testing.T) {
	traffic := newTrafficBuilder()
	traffic.addBackground(25, 8*hour)
	traffic.repeatPeriodically(5*minute, 1, 0, 8*hour, func(offset time.Duration) {
		traffic.addSession(offset, internalClient, server, 5432, 500, traffic.Uint64N(4000))
	})
	repeatEvenly(600, 5*hour, 20*minute, func(offset time.Duration, _ int) { traffic.addSession(offset, internalClient, server, 5432, 240, 190) })
	if foundFindings := runDetectors(t, newSpool(t, traffic.flows), detect.Options{}).Findings; len(foundFindings) != 1 || foundFindings[0].Kind != finding.BruteForce {
		t.Errorf("findings: %+v", foundFindings)
	}
}

func TestSplitSessionCountsAsSubstantial(t *testing.T) {
	traffic := newTrafficBuilder()
	repeatEvenly(200, 0, 10*minute, func(offset time.Duration, _ int) { traffic.addSession(offset, externalHost, server, 22, 1500, 2400) })
	repeatEvenly(10, 10*minute, 20*minute, func(offset time.Duration, i int) {
		if f := traffic.addSession(offset, externalHost, server, 22, 3000, 20_000); i > 0 {
			f.Traits |= flow.Continued
		}
	})
	if foundFindings := runDetectors(t, newSpool(t, traffic.flows), detect.Options{}).Findings; len(foundFindings) != 1 || foundFindings[0].Severity != finding.High {
		t.Errorf("findings: %+v", foundFindings)
	}
}

// benignScenarios are normal traffic that resembles an attack.
var benignScenarios = map[string]func(t *trafficBuilder, duration time.Duration){
	"time server": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(64*time.Second, 0, 0, duration, func(offset time.Duration) {
			t.addSession(offset, internalClient, externalHost, 123, 0, 0).Proto = flow.UDP
		})
	},
	"agent on every host": func(t *trafficBuilder, duration time.Duration) {
		for i := range 25 {
			t.repeatPeriodically(minute, 0.1, 0, duration, func(offset time.Duration) {
				t.addSession(offset, offsetAddress("10.0.2.1", i), externalHost, 10516, 700, 3000)
			})
		}
	},
	"licence check": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(5*minute, 0, 0, duration, func(offset time.Duration) { t.addSession(offset, internalClient, externalHost, 443, 700, 3000) })
	},
	"random visits to rare sites": func(t *trafficBuilder, duration time.Duration) {
		for site := range 300 {
			for range 16 + site%40 {
				t.addSession(time.Duration(t.Int64N(int64(duration/2))), internalClient, offsetAddress("45.0.0.1", site<<16), 443, 700, 3000)
			}
		}
	},
	"port checks with some hosts down": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(10*minute, 0, 0, duration, func(offset time.Duration) {
			for i := range 200 {
				if f := t.addProbe(offset, internalClient, offsetAddress("10.0.5.1", i), 22, flow.Unanswered); i%10 != 0 {
					f.Outcome, f.SrcPackets, f.SrcBytes, f.DstPackets = flow.Answered, 3, 164, 2
				}
			}
		})
	},
	"late replies": func(t *trafficBuilder, _ time.Duration) {
		repeatEvenly(300, 0, hour, func(offset time.Duration, i int) {
			t.addProbe(offset, server, internalClient, uint16(40000+i), flow.Rejected).SrcPort = []uint16{443, 8080}[i%2]
		})
	},
	"traceroute": func(t *trafficBuilder, _ time.Duration) {
		repeatEvenly(90, 0, minute, func(offset time.Duration, i int) {
			t.addProbe(offset, internalClient, externalHost, uint16(33434+i), flow.Unanswered).Proto = flow.UDP
		})
	},
	"application without a pool": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(5*time.Second, 1, 0, duration, func(offset time.Duration) { t.addSession(offset, internalClient, server, 5432, 400, 900) })
	},
	"job over SSH": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(minute, 0, 0, duration, func(offset time.Duration) { t.addSession(offset, internalClient, server, 22, 3000, 4000) })
	},
	"flash crowd": func(t *trafficBuilder, _ time.Duration) {
		repeatEvenly(20_000, hour/2, 20*minute, func(offset time.Duration, _ int) {
			t.addSession(offset, offsetAddress("45.0.0.1", t.IntN(5000)), server, 443, t.Uint64N(3000), t.Uint64N(200_000))
		})
	},
	"busy proxy": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(400*time.Millisecond, 1, 0, min(duration, 8*hour), func(offset time.Duration) {
			t.addSession(offset, internalClient, offsetAddress("10.0.5.1", 0), 8080, 300, 900)
		})
	},
	"log stream": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(hour, 0, 0, duration, func(offset time.Duration) {
			f := t.addProbe(offset, internalClient, server, 514, flow.Unanswered)
			f.Proto, f.SrcPackets, f.SrcBytes = flow.UDP, 2e6, 5e8
		})
	},
	"backups of a tier": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(day, 0, 10*minute, duration, func(offset time.Duration) {
			t.addSession(offset, offsetAddress("10.0.3.1", 0), externalHost, 443, 4e9, 9000)
			t.addSession(offset+20*minute, offsetAddress("10.0.3.2", 0), externalHost, 443, 1e9, 9000)
		})
	},
	"configuration runs": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(6*hour, 0, 0, duration, func(start time.Duration) {
			repeatEvenly(40, start, 5*minute, func(offset time.Duration, i int) {
				t.addSession(offset, internalClient, offsetAddress("10.0.5.1", i), 22, 40_000, 9000)
			})
		})
	},
	"bastion": func(t *trafficBuilder, _ time.Duration) {
		repeatEvenly(8, 0, hour, func(offset time.Duration, i int) {
			t.addSession(offset, offsetAddress("45.0.0.1", i%3), server, 22, 20_000, 90_000)
			t.addSession(offset+minute, server, offsetAddress("10.0.5.1", i), 22, 20_000, 90_000)
		})
	},
	"build server": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(40*minute, 1, 0, duration, func(offset time.Duration) {
			t.addSession(offset, internalClient, externalHost, 443, 9000, 3e7)
			t.addSession(offset+5*minute, internalClient, offsetAddress("203.0.113.9", 1), 443, 1.2e8, 9000)
		})
	},
	"code host": func(t *trafficBuilder, duration time.Duration) {
		t.repeatPeriodically(minute, 1, 0, duration, func(offset time.Duration) {
			t.addSession(offset, internalClient, offsetAddress("203.0.113.9", t.IntN(8)), 22, 3000, 4000)
		})
	},
	"popular download": func(t *trafficBuilder, _ time.Duration) { t.addSession(hour/2, externalHost, server, 443, 900, 5e9) },
}

func TestBenignScenariosAreNotSerious(t *testing.T) {
	for name, add := range benignScenarios {
		for _, duration := range []time.Duration{hour, 8 * hour, 2 * day} {
			traffic := newTrafficBuilder()
			traffic.addBackground(25, duration)
			add(traffic, duration)
			for _, foundFinding := range runDetectors(t, newSpool(t, traffic.flows), detect.Options{}).Findings {
				if foundFinding.Severity > finding.Low {
					t.Errorf("%s for %s: %s", name, duration, foundFinding.Summary)
				}
			}
		}
	}
}
